"""For the accuracy benchmark: how many failures to legalize are explained, and truly so."""

import random
import re
from collections import Counter

from mlirinspect.records.blocker import NO_WORDS

TARGET = 0.95
SAMPLE = 30
CONVERSIONS = {
    "tosa": ("TorchToTosa",),
    "linalg": ("TorchToLinalg", "TorchToTMTensor", "TorchToSCF", "TorchToArith", "TorchToTensor"),
}
REASON, NO_PATTERN = "a reason", "no pattern"


class TorchMlirSource:
    """A second opinion on "no pattern", which knows nothing of the listener."""

    def __init__(self, checkout):
        definitions = "".join(each.read_text() for each in checkout.glob("include/**/*Ops.td"))
        named = re.findall(r'def Torch_(\w+)\s*:\s*Torch_Op<"([\w.]+)"', definitions)
        self.classes = {f"torch.{op}": cpp_class for cpp_class, op in named}
        self.mentioned = {
            stage: {
                word
                for folder in folders
                for file in checkout.glob(f"lib/Conversion/{folder}/*.cpp")
                for word in re.findall(r"\w+Op\b", re.sub(r"//.*", "", file.read_text()))
            }
            for stage, folders in CONVERSIONS.items()
        }

    def confirms_no_pattern(self, blocker):
        """The operator is not defined, or the stage's conversions never name the op's class."""
        if blocker.op == "torch.operator":
            return blocker.origins[0].operator not in self.classes
        stage, cpp_class = blocker.failure.stage, self.classes.get(blocker.op)
        return bool(cpp_class) and cpp_class not in self.mentioned.get(stage, {cpp_class})


def answer_for(blocker, source):
    if not blocker or blocker.reasons is None:
        return "nothing"
    if not blocker.reasons:
        is_true = not source or source.confirms_no_pattern(blocker)
        return NO_PATTERN if is_true else "no pattern, which the source does not confirm"
    return REASON if blocker.reasons[0].text != NO_WORDS else "only the name of a silent pattern"


def summarise_reasons(verdicts, checkout):
    source = checkout and TorchMlirSource(checkout)
    refused = [each for each in verdicts if each.kind == "legalize"]
    answers = [answer_for(each.first, source) for each in refused]
    for verdict, answer in zip(refused, answers, strict=True):
        if answer not in (REASON, NO_PATTERN):
            print(f"{answer}: {described(verdict)}")
    counts = Counter(answers)
    share = (counts[REASON] + counts[NO_PATTERN]) / len(refused)
    print(f"of {len(refused)} failures to legalize, {share:.1%} are explained: {dict(counts)}")
    return share >= TARGET


def print_sample(verdicts):
    """To be checked against the source by reading it. Each has another op or another reason."""
    refused = (each for each in verdicts if each.kind == "legalize" and each.first)
    distinct = {(v.first.title, v.first.failure.stage, v.first.reasons): v for v in refused}
    for verdict in random.Random(0).sample(list(distinct.values()), min(SAMPLE, len(distinct))):
        print(f"sample: {described(verdict)}")


def described(verdict):
    if not (blocker := verdict.first):
        return verdict.case
    reasons = blocker.reasons and [str(each) for each in blocker.reasons]
    return f"{verdict.case}: {blocker.title} {blocker.types}: {reasons}"
