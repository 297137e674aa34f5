"""Valid IR of any shape gets a verdict: never an exception."""

import itertools

from hypothesis import example, given, settings
from hypothesis import strategies as st

from mlirinspect.api.lowering import make_run
from mlirinspect.api.open_run import OpenRun
from mlirinspect.api.planning.plan import Plan
from mlirinspect.repro.finish import Depth
from mlirinspect.views.html import render_report
from tests.programs import F32, saved

NAMES = [
    "main",
    "a.b$c",
    '"two words"',
    '"\\22quoted\\22"',
    '"größe"',
    '"a, b = {c}"',
    '"loc(x)"',
    '"//"',
]
OPS = [
    "torch.aten.tanh {0} : {t} -> {t}",
    "torch.aten.mul.Tensor {0}, {1} : {t}, {t} -> {t}",
    "torch.aten.atan2 {0}, {1} : {t}, {t} -> {t}",
    'torch.operator "torch.aten.i0"({0}) : ({t}) -> {t}',
    'torch.operator "odd \\22name\\22 {{ -> "({0}) {{note = "}})"}} : ({t}) -> {t}',
]


@st.composite
def modules(draw):
    fresh = (f"%v{number}" for number in itertools.count())

    def body(values, callees, depth):
        values, lines = list(values), []
        for kind in draw(
            st.lists(st.sampled_from(["op"] * 3 + ["if", "loop", "call", "effect"]), max_size=3)
        ):
            result, operands = next(fresh), [draw(st.sampled_from(values)) for _ in range(2)]
            if kind == "if" and depth < 2:
                (one, a), (other, b) = (body(values, callees, depth + 1) for _ in range(2))
                lines.append(
                    f"{result} = torch.prim.If %c -> ({F32}) {{\n{one}\n"
                    f"torch.prim.If.yield {a} : {F32}\n"
                    f"}} else {{\n{other}\ntorch.prim.If.yield {b} : {F32}\n}}"
                )
            elif kind == "loop" and depth < 2:
                carried = next(fresh)
                inner, last = body([*values, carried], callees, depth + 1)
                lines.append(
                    f"{result} = torch.prim.Loop %n, %c, init({operands[0]}) {{\n"
                    f"^bb0({next(fresh)}: !torch.int, {carried}: {F32}):\n{inner}\n"
                    f"torch.prim.Loop.condition %c, iter({last} : {F32})\n"
                    f"}} : (!torch.int, !torch.bool, {F32}) -> {F32}"
                )
            elif kind == "call" and callees:
                call = f"func.call @{draw(st.sampled_from(callees))}({operands[0]}, %c, %n)"
                lines.append(f"{result} = {call} : ({F32}, !torch.bool, !torch.int) -> {F32}")
            elif kind == "effect":
                lines.append(f'torch.operator "torch.aten.print"({operands[0]}) : ({F32}) -> ()')
                continue
            else:
                lines.append(f"{result} = {draw(st.sampled_from(OPS)).format(*operands, t=F32)}")
            values.append(result)
        return "\n".join(lines), values[-1]

    functions, callees = [], []
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True))
    for name in names:
        form = draw(
            st.sampled_from(
                ["public", "no result", "blocks"] + ["private", "declared"] * (name != names[-1])
            )
        )
        signature = f"@{name}(%x: {F32}, %c: !torch.bool, %n: !torch.int)"
        text, last = body(["%x"], callees, 0)
        if form == "declared":
            functions.append(f"func.func private @{name}({F32}, !torch.bool, !torch.int) -> {F32}")
        elif form == "no result":
            functions.append(f"func.func {signature} {{\n{text}\nreturn\n}}")
            continue
        else:
            jump = "cf.br ^next\n^next:\n" * (form == "blocks")
            private = "private " * (form == "private")
            functions.append(
                f"func.func {private}{signature} -> {F32} {{\n{text}\n"
                f"{jump}return {last} : {F32}\n}}"
            )
        callees.append(name)
    wrapper = draw(
        st.sampled_from(["module {{\n{}\n}}"] * 3 + ["module {{\nmodule @inner {{\n{}\n}}\n}}"])
    )
    return wrapper.format("\n".join(functions))


CALL_OF_A_DECLARATION = f"""
func.func private @outside({F32}, !torch.int) -> {F32}
func.func @main(%x: {F32}, %n: !torch.int) -> {F32} {{
  %y = func.call @outside(%x, %n) : ({F32}, !torch.int) -> {F32}
  return %y : {F32}
}}
"""


@settings(max_examples=12)
@example(text=CALL_OF_A_DECLARATION, pipeline="linalg")
@given(modules(), st.sampled_from(["tosa", "linalg"]))
def test_a_generated_module_gets_a_verdict(toolchain, text, pipeline):
    options = {"pipeline": pipeline, "from_": "torch", "to": pipeline, "jobs": 1}
    plan = Plan.of(saved(text), None, options)
    with make_run("lower", plan, toolchain) as store:
        OpenRun(store, toolchain, plan).diagnose(Depth.REDUCE)
        run = store.run
    assert bool(run.failure) == bool(
        run.blockers or run.findings.untried or "erased" in str(run.failure)
    )
    assert all(each.count == len(each.places) for each in run.blockers if each.origins)
    assert b"".join(render_report(run))
