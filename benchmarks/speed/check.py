"""Checking a real model costs little more than lowering it, and pinning a wrong op few runs.

python -m benchmarks.speed.check [pinning] [models]
"""

import math
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn

import mlirinspect
from benchmarks.measure import MLIRINSPECT, Targets, cost_of

DEPTHS = (4, 16, 64)
MODELS = [
    ("hf:distilbert/distilgpt2",),
    ("hf:google-t5/t5-small", "--pipeline", "linalg"),
    ("hf:microsoft/resnet-50",),
    ("hf:openai/whisper-tiny",),
    ("hf:HuggingFaceTB/SmolLM2-135M",),
]


def wrong_alone(hidden):
    return hidden + (hidden.sigmoid() * 0 + 200).to(torch.uint8) / 255


def wrong_together(hidden):
    return hidden + torch.full(hidden.shape, -7) // 2


class Planted(nn.Module):
    def __init__(self, depth, plant):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(depth))
        self.plant = plant

    def forward(self, hidden):
        for index, layer in enumerate(self.layers):
            hidden = hidden + torch.sigmoid(layer(hidden)) / len(self.layers)
            if index == len(self.layers) * 2 // 3:
                hidden = self.plant(hidden)
        return hidden


def pinning(targets, scratch):
    """A wrong op shows in the trace; ops that are wrong only together take the bisection."""
    plants = [(wrong_alone, "linalg", "alone"), (wrong_together, "tosa", "together")]
    for plant, pipeline, how in plants:
        costs = []
        for depth in DEPTHS:
            torch.manual_seed(0)
            model, output = Planted(depth, plant), scratch / f"{how}{depth}"
            run = mlirinspect.check(model, torch.randn(2, 8), pipeline=pipeline, output=output)
            assert [each.mismatch.how for each in run.blockers] == [how]
            ops, check = len(run.check.errors), run.check
            print(f"{how}, {ops} ops: {check.model_runs} runs in {check.experiments} experiments")
            costs.append((ops, check.model_runs))
        (few, least), (many, most) = costs[0], costs[-1]
        allowed = round(math.log(many) / math.log(few), 2)
        targets.at_most(f"{how}: {many} ops against {few}", most, least, allowed, unit="runs")


def models(targets, scratch):
    def cost(verb, *arguments):
        spent = cost_of(*MLIRINSPECT, verb, *arguments, "-o", scratch / "run", "--force")
        assert spent.status == 0, arguments
        return spent

    for model in MODELS:
        lowering, checking = cost("lower", *model), cost("check", *model, "--example-only")
        worst = max(each.max_abs_error for each in mlirinspect.Run(scratch / "run").check.outputs)
        targets.at_most(f"{model[0]}, off by {worst:.2g}", checking.seconds, lowering.seconds, 1.5)
        targets.at_most(
            "its memory", checking.peak_bytes / 1e9, lowering.peak_bytes / 1e9, 1.5, "GB"
        )
        if model is MODELS[0]:
            targets.at_most(
                "with generated inputs", cost("check", *model).seconds, lowering.seconds, 2
            )


if __name__ == "__main__":
    targets = Targets()
    for part in (pinning, models):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                part(targets, Path(folder))
    targets.exit()
