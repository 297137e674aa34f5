"""A failing file ten times as large may take ten times as long, whatever its shape.

python -m benchmarks.speed.growth [SHAPE ...]
"""

import sys
import tempfile
from pathlib import Path

import mlirinspect
from benchmarks.measure import MLIRINSPECT, Targets, cost_of

TENSOR = "!torch.vtensor<[4,8],f32>"
HEALTHY = ("tanh", "sigmoid", "exp", "abs")


def function(name, lines, result, arguments=""):
    body = "\n".join(lines)
    return (
        f"func.func {name}(%v0: {TENSOR}{arguments}) -> {TENSOR} {{\n"
        f"{body}\nreturn {result} : {TENSOR}\n}}\n"
    )


def healthy(result, operand, number):
    return f"{result} = torch.aten.{HEALTHY[number % 4]} {operand} : {TENSOR} -> {TENSOR}"


def failing(result, operand, kind=TENSOR):
    """Neither TOSA nor linalg has a lowering for it."""
    return f"{result} = torch.aten.erfinv {operand} : {kind} -> {kind}"


def around_one_failure(size, link, arguments="", before=()):
    """`link(n)` leads from %v{n} to %v{n + 1}."""
    links = (failing(f"%v{n + 1}", f"%v{n}") if n == size // 2 else link(n) for n in range(size))
    return function("@main", [*before, *links], f"%v{size}", arguments)


def chain(size):
    return around_one_failure(size, lambda n: healthy(f"%v{n + 1}", f"%v{n}", n))


def branches(size):
    def link(n):
        arms = (
            f"{{\n{healthy(name, f'%v{n}', n + at)}\ntorch.prim.If.yield {name} : {TENSOR}\n}}"
            for at, name in enumerate(("%then", "%else"))
        )
        return f"%v{n + 1} = torch.prim.If %flag -> ({TENSOR}) {' else '.join(arms)}"

    return around_one_failure(size, link, ", %flag: !torch.bool")


def loops(size):
    def link(n):
        return (
            f"%v{n + 1} = torch.prim.Loop %trips, %true, init(%v{n}) {{\n"
            f"^bb0(%i: !torch.int, %x: {TENSOR}):\n{healthy('%y', '%x', n)}\n"
            f"torch.prim.Loop.condition %true, iter(%y : {TENSOR})\n"
            f"}} : (!torch.int, !torch.bool, {TENSOR}) -> {TENSOR}"
        )

    constants = ["%trips = torch.constant.int 3", "%true = torch.constant.bool true"]
    return around_one_failure(size, link, before=constants)


def failures(size):
    """Each of a shape of its own, so that no trial serves two."""
    kinds = [f"!torch.vtensor<[{n + 1},8],f32>" for n in range(size)]
    arguments = ", ".join(f"%x{n}: {kind}" for n, kind in enumerate(kinds))
    body = "\n".join(failing(f"%y{n}", f"%x{n}", kind) for n, kind in enumerate(kinds))
    results, types = ", ".join(f"%y{n}" for n in range(size)), ", ".join(kinds)
    return f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}"


def functions(size, visibility=""):
    def body(n):
        return [failing("%v1", "%v0") if n == size // 2 else healthy("%v1", "%v0", n)]

    return "".join(function(f"{visibility}@f{n}", body(n), "%v1") for n in range(size))


def calls(size):
    lines = [f"%v{n + 1} = call @f{n}(%v{n}) : ({TENSOR}) -> {TENSOR}" for n in range(size)]
    return functions(size, "private ") + function("@main", lines, f"%v{size}")


SIZES = {chain: 1000, branches: 200, loops: 100, failures: 70, functions: 200, calls: 200}


def seconds_for(shape, size, folder):
    file, run = folder / f"{shape.__name__}-{size}.mlir", folder / f"{shape.__name__}-{size}"
    file.write_text(shape(size))
    # TOSA has no lowering for branches and loops, which would be blockers themselves.
    pipeline = "linalg" if shape in (branches, loops) else "tosa"
    cost = cost_of(*MLIRINSPECT, "lower", file, "--pipeline", pipeline, "-o", run)
    lowered = mlirinspect.Run(run)
    first = lowered.blockers[0]
    assert first.confirmed and "erfinv" in first.op and not lowered.findings.untried
    return cost.seconds


if __name__ == "__main__":
    targets = Targets()
    with tempfile.TemporaryDirectory() as scratch:
        for shape, size in SIZES.items():
            if shape.__name__ in sys.argv or len(sys.argv) == 1:
                small, large = (seconds_for(shape, n, Path(scratch)) for n in (size, 10 * size))
                targets.at_most(f"{shape.__name__}, {10 * size} against {size}", large, small, 10)
    targets.exit()
