"""The editable model of IR, with the compiler as the judge of what was read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlirinspect.ir.edits import cut, without
from mlirinspect.ir.generic import UnreadableIR, parse_generic
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.lexer import split_list
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.text import count_ops, quote, strip_locations, unquote
from mlirinspect.process import Limits
from mlirinspect.records.failure import normalise
from mlirinspect.toolchain import Form

text = st.text(st.characters(codec="utf-8") | st.sampled_from('"\\{}<>(),%#@ '), max_size=12)
attributes = st.recursive(
    text.map(quote)
    | st.sampled_from(
        [
            "unit",
            "affine_map<(d0) -> (d0 + 1)>",
            "affine_set<(d0) : (d0 - 2 >= 0)>",
            "(i1, f32) -> (i8, () -> ())",
            "dense<[1, 2]> : tensor<2xi8>",
            'loc("a.py":1:2)',
        ]
    ),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | inner.map(lambda value: f"{{key = {value}}}")
    ),
    max_leaves=5,
)


def printed(toolchain, source, form):
    return toolchain.run(source, (), Limits(), form=form).ir


def assert_round_trip(toolchain, source):
    module = parse_generic(printed(toolchain, source, Form.GENERIC))
    again = print_generic(module, locations=True)
    assert printed(toolchain, again, Form.PLAIN) == printed(toolchain, source, Form.PLAIN)


@given(attributes)
def test_any_attribute_survives_reading_and_printing(toolchain, attribute):
    assert_round_trip(
        toolchain,
        f"""func.func @f(%a: i32) -> i32 attributes {{t.outer = {attribute}}} {{
          %low, %high = arith.mulsi_extended %a, %a {{t.inner = {attribute}}} : i32
          return %high : i32
        }}""",
    )


@pytest.mark.parametrize("step", ["tosa", "linalg", "convert-linalg-to-loops", "llvm"])
def test_each_level_of_a_real_lowering_survives(toolchain, mlp_run, step):
    module = parse_generic(printed(toolchain, mlp_run.step(step).ir, Form.GENERIC))
    once = print_generic(module)
    assert print_generic(parse_generic(printed(toolchain, once, Form.GENERIC))) == once
    assert count_ops(printed(toolchain, once, Form.PLAIN)) == mlp_run.step(step).op_counts


@given(st.data())
def test_any_ops_can_be_cut_out_or_removed_and_leave_valid_ir(toolchain, mlp_run, data):
    step = mlp_run.step(data.draw(st.sampled_from(["torch", "torch-backend", "tosa"])))
    graph = Graph(parse_generic(printed(toolchain, step.ir, Form.GENERIC)))
    chosen = {
        graph.work[i] for i in data.draw(st.sets(st.integers(0, len(graph.work) - 1), min_size=1))
    }
    kept, rest = cut(graph, chosen), without(graph, chosen)
    assert {op.id for op in Graph(kept).work} == {op.id for op in chosen}
    assert {op.id for op in Graph(rest).work} == {op.id for op in graph.work if op not in chosen}
    for module in (kept, rest):
        assert printed(toolchain, print_generic(module), Form.PLAIN)


@given(st.data())
def test_damaged_text_is_read_or_refused(toolchain, mlp_run, data):
    whole = printed(toolchain, mlp_run.step("linalg").ir, Form.GENERIC).partition("\n#loc1 ")[0][
        :3000
    ]
    with pytest.raises(UnreadableIR):
        parse_generic(whole[: data.draw(st.integers(0, len(whole)))])


@given(text)
def test_strings_are_opaque(value):
    literal = quote(value)
    assert unquote(literal) == value
    assert split_list(f"{literal}, tuple<a, b>") == [literal, "tuple<a, b>"]
    assert strip_locations(f"a.b {literal} loc({literal}(unknown))") == f"a.b {literal}"


def test_a_signature_keeps_ops_and_element_types_but_not_shapes():
    def message(shape, element):
        return f"'a.b' op operand #0 must be ranked, but got 'tensor<{shape}x{element}>'"

    assert normalise(message("2x?", "f32")) == normalise(message("7", "f32"))
    assert normalise(message("7", "f32")) != normalise(message("7", "f16"))
    assert (
        normalise("cannot legalize 'a.b': %3 = \"a.b\"(%1) : (i1) -> i1") == "cannot legalize 'a.b'"
    )
