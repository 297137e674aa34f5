"""Logs that real programs wrote, and then as they reach a compiler engineer."""

import contextlib
import gzip
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlirinspect
from mlirinspect.ir.mending import Unpacked
from mlirinspect.ir.text import strip_locations
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Kind
from mlirinspect.sources.dump_log.reader import Log
from mlirinspect.sources.dump_log.source import DumpLog
from mlirinspect.toolchain import bundled_opt
from tests.importing import capture_with
from tests.support import CASES, cli, need_program

FUNCTIONS = """\
func.func @double(%x: i32) -> i32 {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  %c = arith.muli %a, %b : i32
  return %c : i32
}
func.func private @idle()
func.func @same(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %a = arith.addi %x, %zero : i32
  return %a : i32
}
"""
PIPELINE = "builtin.module(func.func(cse,canonicalize),symbol-dce)"
TO_LINALG = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
BEFORE, AFTER = "--mlir-print-ir-before-all", "--mlir-print-ir-after-all"
MODULE_SCOPE = "--mlir-print-ir-module-scope"


def log_of(*flags, ir=FUNCTIONS, pipeline=PIPELINE, program=None):
    command = [program or bundled_opt(), "--mlir-disable-threading", f"--pass-pipeline={pipeline}"]
    done = subprocess.run(
        [*command, *flags],
        input=ir,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={"LLVM_DISABLE_SYMBOLIZATION": "1"},
    )
    return done.stdout


@pytest.fixture
def run_of(toolchain):
    def make(log, name="passes.log"):
        if log is not None:
            Path(name).write_bytes(log if isinstance(log, bytes) else log.encode())
        return capture_with(toolchain, name)

    return make


@pytest.fixture(scope="module")
def captured(toolchain, tmp_path_factory):
    """What stepping through the same passes gives."""
    folder = tmp_path_factory.mktemp("captured")
    (folder / "f.mlir").write_text(FUNCTIONS)
    run = capture_with(toolchain, folder / "f.mlir", pass_pipeline=PIPELINE, output=folder / "run")
    return steps_in(run)


def steps_in(run):
    return [(step.pass_text, strip_locations(step.ir).strip()) for step in run.steps]


def without_options(steps):
    return [(text and re.sub(r"\{.*\}", "", text), ir) for text, ir in steps]


@pytest.mark.parametrize("program", [None, "mlir-opt-19"])
@pytest.mark.parametrize("flags", [[BEFORE], [BEFORE, AFTER]], ids=["before", "both"])
def test_a_log_has_the_steps_of_a_capture(flags, program, run_of, captured):
    run = run_of(log_of(*flags, program=program and need_program(program)))
    assert without_options(steps_in(run)) == captured
    assert (run.status, run.notes) == ("lowered", ())


def test_without_its_input_a_log_starts_after_the_first_pass(run_of, captured):
    run = run_of(log_of(AFTER))
    assert without_options(steps_in(run)) == [(None, captured[1][1]), *captured[2:]]
    assert "step 0 is the IR after cse" in run.notes[0]


def test_with_module_scope_each_dump_is_a_step(run_of, captured):
    run = run_of(log_of(BEFORE, AFTER, MODULE_SCOPE, "--mlir-print-debuginfo"))
    assert [step.pass_name for step in run.steps] == [
        None,
        *["cse", "canonicalize"] * 3,
        "symbol-dce",
    ]
    assert steps_in(run)[-1] == captured[-1]


def test_nested_pipelines_come_before_their_pass(run_of):
    run = run_of(log_of(BEFORE, AFTER, pipeline="builtin.module(inline)"))
    assert [step.pass_name for step in run.steps] == [None, "canonicalize", "inline"]


@pytest.mark.parametrize("header", ["// -----// {} //----- //", "// *** {} ***", "*** {} ***"])
def test_old_headers_name_only_a_class(header, run_of, captured):
    log = re.sub(
        r"// -----// (IR Dump \w+ \w+).*",
        lambda match: header.format(match[1]),
        log_of(BEFORE, AFTER, program=need_program("mlir-opt-19")),
    )
    assert steps_in(run_of(log)) == captured


@pytest.mark.parametrize("program", [None, "mlir-opt-19"])
def test_a_tree_of_dumps_is_a_log(program, run_of, captured):
    program = program and need_program(program)
    log_of(BEFORE, AFTER, "--mlir-print-ir-tree-dir=my dümps", program=program)
    assert without_options(steps_in(run_of(None, "my dümps"))) == captured


@pytest.mark.parametrize(
    "sent",
    [
        lambda log: gzip.compress(log.encode()),
        lambda log: log.replace("\n", "\r\n").encode("utf-16"),
        lambda log: f"It goes wrong here:\n```\n{log}```\n",
        lambda log: "".join(f"|  | {line} |\n" for line in log.splitlines()),
        lambda log: log.replace(" ", "\u00a0"),
        lambda log: log.replace("\n", "  \r"),
        lambda log: re.sub("(?m)^//.*", "\x1b[1m\\g<0>\x1b[0m", log),
        lambda log: log.replace("\n\n//", "\n\nUserWarning: something else\n  warn(\n//"),
    ],
    ids=["gzip", "powershell", "fence", "bars", "no-break", "padded", "colour", "noise"],
)
def test_a_log_survives_being_sent(sent, run_of, captured):
    assert without_options(steps_in(run_of(sent(log_of(BEFORE, AFTER))))) == captured


def test_a_log_that_is_cut_off_keeps_its_whole_dumps(run_of, captured):
    log = log_of(BEFORE, AFTER)
    in_a_dump, in_a_header = log.rindex("IR Dump") + 130, log.rindex("IR Dump") + 10
    packed = gzip.compress(log[:in_a_dump].encode(), compresslevel=0)
    for cut in (log[:in_a_dump], log[:in_a_header], packed[:-20]):
        run = run_of(cut)
        assert without_options(steps_in(run)) == captured[:-1]
        assert run.status == "incomplete"
        assert "is truncated" in run.notes[0] and "symbol-dce, so it does not show" in run.notes[0]


def up_to_last_before(log):
    """As if the compiler had been killed in its last pass."""
    start = log.rindex("IR Dump Before")
    return log[: log.index("\n}\n", start) + 3]


def test_a_log_that_ends_between_two_dumps_of_a_pass_is_incomplete(run_of):
    run = run_of(up_to_last_before(log_of(BEFORE, AFTER)))
    assert run.status == "incomplete" and "symbol-dce, has finished" in run.notes[0]
    # Without dumps after passes, a whole log ends so too.
    assert run_of(up_to_last_before(log_of(BEFORE))).status == "lowered"


def test_a_last_pass_that_the_log_does_not_finish_is_run_again(run_of):
    def cut(case):
        ir = (CASES / f"{case}.mlir").read_text()
        return run_of(up_to_last_before(log_of(BEFORE, ir=ir, pipeline=TO_LINALG)))

    erring, crashing = cut("linalg_integer_pow"), cut("crash_var_of_scalar")
    assert erring.status == "incomplete" and "run again here, that pass fails" in erring.notes[0]
    assert (crashing.failure.kind, crashing.steps[-1].failed) == (Kind.CRASH, True)


def test_a_failed_dump_without_its_error_is_run_again_and_pinned():
    ir = (CASES / "linalg_integer_pow.mlir").read_text()
    log = log_of("--mlir-print-ir-after-failure", ir=ir, pipeline=TO_LINALG)
    Path("failed.log").write_text(log[log.index("// -----// IR Dump") :])
    run = mlirinspect.pin("failed.log")
    assert run.failure.brief in log and "has no error line" in run.notes[-1]
    assert run.blockers[0].confirmed and run.blockers[0].op == "torch.aten.pow.Tensor_Scalar"


def test_a_logged_failure_that_this_compiler_does_not_have_is_not_called_flaky():
    header = "// -----// IR Dump After CSE Failed (cse) //----- //"
    Path("theirs.log").write_text(f"{header}\nmodule {{\n  func.func private @f()\n}}\n")
    run = mlirinspect.lower("theirs.log")
    assert run.status == "failed" and not run.findings.flaky
    assert "cse succeeds on the log's IR here" in run.notes[-1]


@pytest.mark.parametrize(
    ("option", "flag"),
    [
        ({"pipeline": "linalg"}, "--pipeline"),
        ({"from_": "tosa"}, "--from"),
        ({"skip": "cse"}, "--skip"),
    ],
)
def test_a_pipelines_options_are_refused_by_name(option, flag):
    Path("passes.log").write_text(log_of(AFTER))
    with pytest.raises(mlirinspect.InputError, match=f"have run already\nLeave out {flag},"):
        mlirinspect.lower("passes.log", **option)


@pytest.mark.parametrize(
    "flags", [[AFTER], [BEFORE], [AFTER, MODULE_SCOPE], [BEFORE, "--mlir-print-ir-after-failure"]]
)
@pytest.mark.parametrize(
    ("case", "kind"),
    [("linalg_integer_pow", Kind.ERROR), ("linalg_avgpool_unbatched", Kind.VERIFY)],
)
def test_a_logged_failure_can_be_repeated(case, kind, flags, run_of, toolchain):
    ir = (CASES / f"{case}.mlir").read_text()
    run = run_of(log_of(*flags, ir=ir, pipeline=TO_LINALG))
    assert (run.failure.kind, run.failure.pass_name) == (kind, "convert-torch-to-linalg")
    assert [step.failed for step in run.steps[-2:]] == [False, True]
    assert run.steps[-1].diagnostics[0].message == run.failure.message
    again = toolchain.run(run.source_file, run.manifest.plan.passes, Limits())
    assert again.failure.signature == run.failure.signature


def test_passes_that_the_failing_function_never_reached_are_left_out(run_of):
    ir = (CASES / "linalg_integer_pow.mlir").read_text()
    ir = ir.replace("module {", "module {\n  func.func @first() {\n    return\n  }", 1)
    for flag in (BEFORE, AFTER):
        run = run_of(log_of(flag, ir=ir, pipeline=TO_LINALG))
        assert [step.pass_name for step in run.steps[-3:]] == [
            "convert-torch-to-tmtensor",
            "canonicalize",
            "convert-torch-to-linalg",
        ]


def test_a_backtrace_is_a_crash(run_of):
    ir = (CASES / "crash_var_of_scalar.mlir").read_text()
    named = run_of(log_of(BEFORE, ir=ir, pipeline=TO_LINALG)).failure
    assert (named.kind, named.pass_name) == (Kind.CRASH, "torch-decompose-complex-ops")
    assert "Stack dump" in named.detail
    unnamed = run_of(log_of(AFTER, ir=ir, pipeline=TO_LINALG))
    assert unnamed.failure.message == "the pass after canonicalize crashed"
    assert "--mlir-print-ir-before-all" in unnamed.notes[-1]


@pytest.mark.parametrize(
    ("case", "op"),
    [
        ("linalg_integer_pow", "torch.aten.pow.Tensor_Scalar"),
        ("crash_var_of_scalar", "torch.aten.var"),
    ],
)
def test_a_logged_failure_is_pinned_to_its_line_of_the_log(case, op):
    log = log_of(BEFORE, ir=(CASES / f"{case}.mlir").read_text(), pipeline=TO_LINALG)
    Path("build.log").write_text(log)
    blocker = mlirinspect.pin("build.log").blockers[0]
    assert blocker.confirmed and blocker.op.startswith(op)
    assert blocker.origins[0].file == "build.log"
    assert blocker.op in log.split("\n")[blocker.origins[0].line - 1]


def test_weights_stay_out_of_the_snapshots(run_of):
    values = ", ".join(map(str, range(200)))
    ir = f"""func.func @f() -> (tensor<200xi32>, tensor<1xf32>) {{
      %0 = arith.constant dense<[{values}]> : tensor<200xi32>
      %1 = arith.constant dense_resource<w> : tensor<1xf32>
      return %0, %1 : tensor<200xi32>, tensor<1xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x040000000000803F" }} }} #-}}"""
    log = log_of(BEFORE, AFTER, ir=ir)
    assert log.count('"0x') > 4
    assert not any('"0x' in step.ir for step in run_of(log).steps)


def test_one_dump_with_its_header_is_ir_to_be_lowered(run_of):
    run = run_of(f"// -----// IR Dump After CSE (cse) //----- //\n{FUNCTIONS}")
    assert run.steps[0].op_counts["func.func"] == 3
    assert run.steps[-1].stage == "llvm"


def test_a_log_is_shown_diffed_and_reported():
    assert cli("lower", "-", "-o", "run", stdin=log_of(BEFORE, AFTER)).returncode == 0
    assert "symbol-dce" in cli("show", "run").stdout
    assert "arith.addi" in cli("diff", "run", "cse").stdout
    assert Path("run/report.html").is_file()


class _NoCompiler:
    def expand(self, passes):
        raise mlirinspect.InputError("no compiler")


@pytest.fixture(scope="module")
def real_lines():
    crash = (CASES / "crash_var_of_scalar.mlir").read_text()
    logs = (
        log_of(BEFORE, AFTER, "--mlir-print-debuginfo"),
        log_of(BEFORE, ir=crash, pipeline=TO_LINALG)[-1500:],
        "// -----// IR Dump After X Failed (x) //----- //\nf.mlir:1:2: error: no\n  %0\n  ^\n",
    )
    return "".join(logs).splitlines(keepends=True)


@given(st.data())
def test_no_damage_to_a_log_gives_a_traceback(real_lines, data):
    stretch = st.builds(
        lambda start, size: "".join(real_lines[start : start + size]),
        st.integers(0, len(real_lines)),
        st.integers(1, 30),
    )
    text = "".join(data.draw(st.lists(stretch | st.text('{}#@\n (:-"', max_size=6), max_size=12)))
    with contextlib.suppress(mlirinspect.InputError):
        log = DumpLog("fuzz.log", Log.of_stream(Unpacked.of(text.encode(), "fuzz.log")))
        history = log.load(Path("unused"), _NoCompiler(), Limits(), Progress()).logged
        (first, opening), *rest = history.steps
        assert first is None and opening.ir
        assert all(applied for applied, _ in rest)
