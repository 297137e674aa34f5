"""The blame goes to what is at fault, and is worded so that it can be acted on."""

import shlex
from pathlib import Path

import pytest

import mlirinspect
from mlirinspect.importing.result import import_failure
from mlirinspect.records.failure import headline
from mlirinspect.views.import_facts import cause_and_remedy
from tests.programs import F32, function, saved, unary
from tests.support import CASES, need_program

IMPOSSIBLE = CASES / "verdicts" / "impossible_squeeze.mlir"


@pytest.mark.parametrize("pipeline", ["linalg", "tosa"])
def test_an_impossible_op_is_blamed_once_on_the_pass_that_made_it(pipeline):
    run = mlirinspect.pin(IMPOSSIBLE, pipeline=pipeline)
    [blocker] = run.blockers
    assert (blocker.pass_name, blocker.confirmed) == ("convert-torch-onnx-to-torch", True)
    assert blocker.title == 'torch.operator "onnx.NonMaxSuppression"'
    assert "declared as [?], but would be [2,?]" in blocker.failure.message
    assert [each.status for each in mlirinspect.replay(run)] == ["fails"]


def test_a_possible_op_that_a_pass_made_stays_the_culprit():
    one_class = saved(IMPOSSIBLE.read_text().replace("[1,2,?]", "[1,1,?]"))
    blockers = mlirinspect.pin(one_class, to="tosa", no_reasons=True).blockers
    assert {each.pass_name for each in blockers} == {"convert-torch-to-tosa"}


@pytest.mark.parametrize(("kind", "value"), [("bool", "true"), ("int", "3"), ("float", "1.5")])
def test_a_scalar_result_is_named(kind, value):
    lines = [unary("y", "tanh", "x"), f"%n = torch.constant.{kind} {value}"]
    [blocker] = mlirinspect.pin(saved(function(lines, {"y": F32, "n": f"!torch.{kind}"}))).blockers
    assert f"returns a Python {kind}" in cause_and_remedy(blocker)[0]


def test_a_partner_is_named_by_its_operator():
    source = saved("""
        !t = !torch.vtensor<[2],f32>
        func.func @main(%x: !t) -> !t {
          %0 = torch.operator "my.first"(%x) : (!t) -> !t
          %1 = torch.operator "my.second"(%0) : (!t) -> !t
          return %1 : !t
        }""")
    [blocker] = mlirinspect.reduce(source, test="grep -q first {} && grep -q second {}").blockers
    assert blocker.together_with == ('torch.operator "my.first"',)


def test_a_line_that_ends_in_a_colon_is_not_the_whole_message():
    said = "Unable to parse type:\n\nerror: invalid dtype\nmore"
    assert headline(said) == "Unable to parse type: error: invalid dtype"
    failure = import_failure(ValueError(said))
    assert (failure.brief, failure.detail) == (f"ValueError: {headline(said)}", "more")


def test_a_cast_is_not_said_to_lower_where_it_would_do_nothing():
    wide = F32.replace("f32", "f64")
    cast = f"""
        %none = torch.constant.none
        %false = torch.constant.bool false
        %double = torch.constant.int 7
        %y = torch.aten.to.dtype %x, %double, %false, %false, %none
          : {F32}, !torch.int, !torch.bool, !torch.bool, !torch.none -> {wide}"""
    source = saved(function([cast], {"y": wide}))
    run = mlirinspect.lower(source, to="tosa-profile", skip="tosa-narrow-f64-to-f32")
    lowering = {each.after for each in run.blockers[0].variants if each.lowers}
    assert run.blockers[0].variants
    assert "f64" not in lowering


def test_a_flag_that_the_program_refuses_is_not_blamed_on_the_source():
    wrapper = Path("wrapper")
    program = shlex.quote(need_program("iree-opt"))
    wrapper.write_text(f'#!/bin/sh\nexec {program} "$@" --iree-opt-level=O3\n')
    wrapper.chmod(0o755)
    with pytest.raises(mlirinspect.InputError, match="Unknown command line argument '--iree-opt-l"):
        mlirinspect.lower(IMPOSSIBLE, opt=wrapper, pass_pipeline="canonicalize")


def test_a_pipeline_that_cannot_be_spelt_out_is_reduced_whole():
    source = saved("""
        func.func @main(%x: tensor<4x6xf32>) -> tensor<24xf32> {
          %0 = math.tanh %x : tensor<4x6xf32>
          %1 = tensor.collapse_shape %0 [[0, 1]] : tensor<4x6xf32> into tensor<24xf32>
          %2 = builtin.unrealized_conversion_cast %1 : tensor<24xf32> to tensor<24xi8>
          %3 = arith.sitofp %2 : tensor<24xi8> to tensor<24xf32>
          return %3 : tensor<24xf32>
        }""")
    passes = "iree-hal-transformation-pipeline"
    run = mlirinspect.lower(source, opt=need_program("iree-opt"), pass_pipeline=passes)
    assert run.status == "failed"
    assert run.blockers[0].confirmed
