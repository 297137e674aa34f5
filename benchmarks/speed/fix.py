"""`fix` gets t5-small through TOSA in at most three times what `lower` takes through linalg.

python -m benchmarks.speed.fix
"""

import tempfile

import mlirinspect
from benchmarks.measure import MLIRINSPECT, Targets, cost_of

T5 = "hf:google-t5/t5-small"


def seconds_of(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of(*MLIRINSPECT, *arguments, "-o", folder)
        run = mlirinspect.Run(folder)
        assert cost.status == 0
        for each in run.fix.workarounds if run.fix else ():
            print(f"{each.op} is replaced with {each.replacement}")
    return cost.seconds


if __name__ == "__main__":
    targets = Targets()
    fixing, lowering = seconds_of("fix", T5), seconds_of("lower", T5, "--pipeline", "linalg")
    targets.at_most("fix through TOSA, against lower through linalg", fixing, lowering, 3)
    targets.exit()
