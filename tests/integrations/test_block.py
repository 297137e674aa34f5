"""`mlirinspect.recording`, and what later commands do with the run of a recorded call."""

import contextlib
import inspect
import runpy
from pathlib import Path

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch_mlir import compiler_utils, fx, ir
from torch_mlir.compiler_utils import OutputType, TorchMlirCompilerError
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.fx import export_and_import

import mlirinspect
from mlirinspect.ir.text import count_ops
from tests.integrations.models import Computes, lacks_tosa, lowers, model


def recorded(*arguments, diagnose=False, **options):
    with mlirinspect.recording(diagnose=diagnose) as recording, contextlib.suppress(Exception):
        export_and_import(*arguments, **options)
    [run] = recording.runs
    return run


def test_an_exception_gains_the_verdict_and_torch_mlir_is_left_as_it_was():
    before = export_and_import.__code__, inspect.signature(export_and_import)
    with pytest.raises(TorchMlirCompilerError) as raised, mlirinspect.recording() as recording:
        assert inspect.signature(export_and_import) == before[1]
        export_and_import(*model(lacks_tosa), output_type="tosa")
    [run] = recording.failed
    assert "torch.aten.cumprod" in raised.value.__notes__[0]
    assert str(run.report) in raised.value.__notes__[0] and run.report.is_file()
    assert (export_and_import.__code__, inspect.signature(export_and_import)) == before


@pytest.mark.parametrize(
    "options",
    [
        {"output_type": "raw"},
        {"output_type": "torch", "backend_legal_ops": ["aten._softmax", "torch.aten.tanh"]},
        {"output_type": OutputType.TOSA, "decomposition_table": {}, "func_name": "forward"},
        {"output_type": "LINALG_ON_TENSORS", "allow_non_finites": False},
        {"output_type": "stablehlo", "experimental_support_mutation": True},
    ],
    ids=lambda options: str(options["output_type"]),
)
def test_a_captured_run_ends_in_the_ir_that_the_call_returned(options):
    with mlirinspect.recording(capture_all=True) as recording:
        module = export_and_import(Computes(lambda x: x.softmax(0)), torch.ones(3, 3), **options)
    [run] = recording.runs
    assert run.status == "lowered" and run.steps[-1].op_counts == count_ops(str(module))
    assert ("0xFF800000" in run.steps[-1].ir) == ("0xFF800000" in str(module))
    assert any("ignores 'torch.aten.tanh'" in each for each in run.notes) == (
        "backend_legal_ops" in options
    )


def test_the_other_entry_points():
    def backend(graph, _):
        fx.stateless_fx_import(graph, output_type="tosa")

    def attempt(function, *arguments):
        with contextlib.suppress(Exception):
            function(*arguments)

    network, x = model(lacks_tosa)
    modules = [export_and_import(network, x, output_type="torch") for _ in range(3)]
    to_tosa = "builtin.module(torch-backend-to-tosa-backend-pipeline)"
    with mlirinspect.recording(diagnose=False) as recording, torch.no_grad():
        attempt(torch.compile(network, backend=aot_autograd(fw_compiler=backend)), x)
        attempt(compiler_utils.lower_mlir_module, False, OutputType.TOSA, modules[0])
        attempt(compiler_utils.run_pipeline_with_repro_report, modules[1], to_tosa, "")
        attempt(compiler_utils.run_pipeline_with_repro_report, modules[2], "no-such-pass", "")
    *compiled, misspelt = recording.runs
    assert [run.failure.pass_name for run in compiled] == ["convert-torch-to-tosa"] * 3
    assert ("torch.aten.cumprod", "1") in {(each.op, each.module) for each in compiled[0].origins}
    assert misspelt.status == "failed" and "pass pipeline" in misspelt.failure.message


def test_a_failure_of_stocks_own_import_is_the_verdict_and_ours_gets_past_it():
    network = Computes(lambda x: x + network.shift)
    network.register_buffer("shift", torch.ones(3), persistent=False)
    run = recorded(network, torch.ones(3), output_type="tosa")
    assert run.status == "failed" and "the buffer shift" in run.blockers[0].failure.cause
    assert mlirinspect.lower(run, to="tosa").status == "lowered"


def test_a_later_call_goes_on_from_the_import_unless_the_module_has_changed():
    both = "torchdynamo-export-to-torch-backend-pipeline,torch-backend-to-tosa-backend-pipeline"
    with mlirinspect.recording(diagnose=False) as recording:
        for output_type, is_edited in (("torch", False), ("raw", False), ("torch", True)):
            module = export_and_import(*model(lacks_tosa), output_type=output_type)
            if is_edited:
                module.operation.attributes["my.edit"] = ir.UnitAttr.get(module.context)
            with pytest.raises(TorchMlirCompilerError):
                if output_type == "raw":
                    compiler_utils.run_pipeline_with_repro_report(
                        module, f"builtin.module({both})", ""
                    )
                compiler_utils.lower_mlir_module(False, OutputType.TOSA, module)
    assert [run.failure.pass_name for run in recording.failed] == ["convert-torch-to-tosa"] * 3
    assert [run.program_file.exists() for run in recording.failed] == [True, True, False]
    layers = [
        [each.module for each in run.origins if "cumprod" in each.op] for run in recording.failed
    ]
    assert layers == [["1"], ["1"], [None]]


def test_a_wrong_argument_is_not_blamed_on_a_line_of_the_model():
    run = recorded(*model(lowers), output_type="tosa2")
    assert "output_type" in run.failure.message and not run.blockers
    [blocker] = recorded(*model(lowers), dynamic_shapes=({}, {})).blockers
    assert "as a whole" in blocker.failure.cause


def test_a_call_that_always_raises_around_its_passes_is_not_flaky():
    module = export_and_import(*model(lowers), output_type="torch")
    with mlirinspect.recording() as recording:
        for output_type in ("tosa", OutputType.RAW):
            with pytest.raises(Exception, match="Unknown OutputType"):
                compiler_utils.lower_mlir_module(False, output_type, module)
    assert len(recording.failed) == 2
    for run in recording.failed:
        assert "Unknown OutputType" in run.failure.message and not run.findings.flaky


def test_a_write_to_a_buffer_is_blamed_with_the_option_that_refuses_it():
    network = Computes(lambda x: network.total.add_(x) * 2)
    network.register_buffer("total", torch.zeros(3))
    options = {"experimental_support_mutation": True}
    lowered = mlirinspect.lower(network, (torch.ones(3),), **options)
    for run in (recorded(network, torch.ones(3), **options), lowered):
        [blocker] = run.blockers
        assert blocker.op == "write to a buffer" and "add_" in blocker.origins[0].source
        assert (
            "buffer total" in blocker.failure.cause and "support_mutation" in blocker.failure.cause
        )
    assert mlirinspect.lower(network, (torch.ones(3),), to="tosa").status == "lowered"


def test_a_script_that_uses_its_workarounds_keeps_its_program():
    network = Computes(lambda x: lacks_tosa(x) + network.shift)
    network.register_buffer("shift", torch.rand(3), persistent=False)
    fixed = mlirinspect.fix(network, (torch.rand(3),))
    script = runpy.run_path(str(fixed.path / fixed.fix.script))
    with mlirinspect.recording() as recording:
        script["export_and_import"](network, torch.rand(3), output_type="tosa")
    assert mlirinspect.check(recording.runs[0]).check.outputs[0].matches


def test_invalid_ir_from_the_importer_is_blamed_on_its_op():
    traced = torch.fx.symbolic_trace(lambda x: torch.ops.aten.relu.default(x))
    with mlirinspect.recording() as recording, pytest.raises(TorchMlirCompilerError):
        fx.stateless_fx_import(traced, output_type="torch")
    assert [each.op for each in recording.runs[0].blockers] == ["torch.aten.relu"]


def test_check_takes_the_run_of_a_call_that_succeeded():
    table = get_decomposition_table() | {torch.ops.aten.tanh.default: lambda x: x.sigmoid()}
    for options in ({}, {"decomposition_table": table}):
        run = recorded(*model(lowers), output_type="tosa", **options)
        checked = mlirinspect.check(run)
        assert checked.status == "lowered" and checked.check.outputs
        assert ("torch.aten.sigmoid" in checked.steps[0].op_counts) == bool(options)


def test_check_and_fix_take_the_run_of_a_call_that_failed():
    run = recorded(*model(lacks_tosa), output_type="tosa")
    assert mlirinspect.check(run, pipeline="linalg").check.outputs[0].matches
    fixed = mlirinspect.fix(run)
    assert fixed.status == "lowered" and fixed.check.outputs[0].matches
    assert fixed.fix.workarounds[0].places[0].source == "return torch.cumprod(x, 0)"


def test_only_the_first_calls_keep_their_weights_and_force_spares_the_users_files():
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(1),))
    with mlirinspect.recording(output="out") as recording:
        for _ in range(7):
            export_and_import(program, decomposition_table={})
    assert [run.program_file.exists() for run in recording.runs] == [True] * 5 + [False] * 2
    with pytest.raises(mlirinspect.InputError, match="--all"):
        mlirinspect.lower(recording.runs[-1])
    with (
        pytest.raises(mlirinspect.InputError, match="--force"),
        mlirinspect.recording(output="out"),
    ):
        pass
    (mine := recording.runs[3].path / "notes.txt").write_text("mine")
    with mlirinspect.recording(output="out", force=True) as again:
        export_and_import(program)
    assert {each.parent for each in Path("out").glob("*/*")} == {mine.parent, again.runs[0].path}
    assert list(mine.parent.iterdir()) == [mine]
