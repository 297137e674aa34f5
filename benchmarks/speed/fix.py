"""`fix` on real models, against `lower`, and against itself on a model with a tenth of the layers.

python -m benchmarks.speed.fix [t5] [sizes] [layers]
"""

import sys
import tempfile

import mlirinspect
from benchmarks.measure import MLIRINSPECT, Targets, cost_of

T5, GPT2 = "hf:google-t5/t5-small", "hf:distilbert/distilgpt2"


def cost(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        spent = cost_of(*MLIRINSPECT, *arguments, "-o", folder)
        run = mlirinspect.Run(folder)
        assert spent.status == 0 and (not run.sizes or run.sizes.pads)
        for each in run.fix.workarounds if run.fix else ():
            print(f"{each.op} is replaced with {each.replacement}")
    return spent


def t5(targets):
    costs = cost("fix", T5), cost("lower", T5, "--pipeline", "linalg")
    targets.at_most("fix through TOSA, against lower through linalg", *seconds(costs), 3)


def sizes(targets):
    costs = cost("fix", GPT2, "--dynamic", "seq", "--sizes", "seq=16,64,128"), cost("lower", GPT2)
    targets.at_most("fix with three sizes, against a static lower", *seconds(costs), 6)


def layers(targets):
    """Each command's report has the Model view."""
    small = (T5, "--random-weights", "--seq-len", "16", "--config", "vocab_size=512")
    for verb, pipeline in (("lower", "linalg"), ("check", "linalg"), ("fix", "tosa")):
        costs = [
            cost(verb, *small, "--pipeline", pipeline, *depth)
            for count in (20, 2)
            for depth in [(f"--config=num_layers={count}", f"--config=num_decoder_layers={count}")]
        ]
        what = f"{verb} on 40 layers, against 4"
        targets.at_most(what, *seconds(costs), 10)
        targets.at_most(what, *(each.peak_bytes / 1e9 for each in costs), 10, "GB")


def seconds(costs):
    return [each.seconds for each in costs]


if __name__ == "__main__":
    targets = Targets()
    for part in (t5, sizes, layers):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(targets)
    targets.exit()
