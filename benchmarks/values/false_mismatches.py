"""Generated inputs call no sound model wrong: small architectures of transformers, and the zoo.

python -m benchmarks.values.false_mismatches [zoo] [MODEL_TYPE...]

Each architecture gets two small layers of seeded weights, and goes through `check`, or through
`fix` if it does not lower. The pipelines take turns. A mismatch is printed with its blockers, since
only those can tell a true one from a false one.
"""

import sys
import tempfile
import tomllib
from collections import Counter
from itertools import cycle
from pathlib import Path

import mlirinspect
from benchmarks.values.small_models import save_small_config

EXPERTS = "mixtral qwen2_moe qwen3_moe olmoe granitemoe phimoe"
TEXT = (
    "albert bart bert bloom cohere deberta-v2 electra falcon gpt2 gpt_neox gptj granite llama "
    "mistral mpnet olmo2 opt phi3 qwen2 qwen3 roberta stablelm"
)
IMAGES_AND_SOUND = "beit dinov2 hubert vit"


def architectures(names, folder):
    for name, pipeline in zip(names, cycle(("tosa", "linalg"))):
        assert save_small_config(name, folder / name)
        is_text = name not in IMAGES_AND_SOUND.split()
        yield (
            folder / name,
            {"random_weights": True, "pipeline": pipeline}
            | ({"seq_len": 16, "attention_mask": True} if is_text else {}),
        )


def zoo():
    manifest = tomllib.loads((Path(__file__).parents[2] / "examples/zoo.toml").read_text())
    for model in manifest["model"]:
        is_beyond_tosa = "dynamic" in model or "t5" in model["source"]
        yield (
            model["source"],
            {"dynamic": model.get("dynamic"), "pipeline": "linalg" if is_beyond_tosa else "tosa"},
        )


def outcome_of(source, options, output):
    run = mlirinspect.check(source, diagnose=False, output=output, force=True, **options)
    if not run.check:
        run = mlirinspect.fix(source, output=output, force=True, **options)
    elif run.failure:
        run = mlirinspect.check(source, output=output, force=True, **options)
    if not run.check:
        return "does not lower", run.failure.brief
    if run.failure:
        ops = [each.op for each in run.blockers]
        return (
            "mismatch",
            f"on {run.check.tried_on[-1].name}, {run.failure.brief}: {ops}",
        )
    unstable = sum(each.unstable for each in run.check.tried_on)
    return run.status, f"{len(run.check.tried_on)} sets, {unstable} unstable values"


if __name__ == "__main__":
    wanted, tally = sys.argv[1:] or f"zoo {EXPERTS} {TEXT} {IMAGES_AND_SOUND}".split(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        small = architectures([each for each in wanted if each != "zoo"], Path(scratch))
        for source, options in (*small, *(zoo() if "zoo" in wanted else ())):
            try:
                outcome, detail = outcome_of(source, options, Path(scratch, "run"))
            except mlirinspect.InputError as refusal:
                outcome, detail = "refused", refusal.message
            tally[outcome] += 1
            print(
                f"{Path(source).name} through {options['pipeline']}: {outcome}: {detail}",
                flush=True,
            )
    print(dict(tally))
    sys.exit(int(tally["mismatch"] > 0))
