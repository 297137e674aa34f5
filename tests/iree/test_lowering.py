"""`--pipeline iree`: its phases, its failures and its flags."""

import re
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mlirinspect
from mlirinspect import InputError
from mlirinspect.process import Ending
from mlirinspect.records import iree_flags
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.iree.installation import Installation
from mlirinspect.toolchain.iree.transcript import Transcript
from tests.iree.support import VULKAN, replayed
from tests.programs import F32, function, line_of, repro_ir, saved, unary
from tests.support import CASES, EXAMPLES, need_program

TANH = function([unary("y", "tanh", "x")], {"y": F32})
SILENT = """\
func.func @main(%x: !torch.vtensor<[?,16],f32>) -> !torch.vtensor<[?,9],complex<f32>> {
  %none = torch.constant.none
  %last = torch.constant.int -1
  %y = torch.aten.tanh %x : !torch.vtensor<[?,16],f32> -> !torch.vtensor<[?,16],f32>
  %z = torch.aten.fft_rfft %y, %none, %last, %none : !torch.vtensor<[?,16],f32>, !torch.none,
    !torch.int, !torch.none -> !torch.vtensor<[?,9],complex<f32>>
  return %z : !torch.vtensor<[?,9],complex<f32>>
}"""


@pytest.fixture(scope="module")
def for_vulkan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vulkan")
    return mlirinspect.lower(EXAMPLES / "hashed_features.py", iree_flags=VULKAN, output=folder)


def test_a_failure_names_its_inner_pass_its_dispatch_and_its_line(for_vulkan):
    failure, [blocker] = for_vulkan.failure, for_vulkan.blockers
    assert (failure.stage, failure.pass_name) == ("executable-targets", "iree-spirv-emulate-i64")
    assert f"@{failure.dispatch}(" in for_vulkan.step("executable-configurations").ir
    assert blocker.origins[0].source == "hashed = ids % buckets"
    assert blocker.confirmed
    assert blocker.other_pipelines["linalg"]
    assert "int64" in blocker.root_causes[0].finding


@pytest.mark.parametrize("role", ["repro", "dispatch"])
def test_a_repro_replays_with_iree_compile_alone(for_vulkan, role):
    status, said = replayed(for_vulkan, role)
    assert status == 1
    assert "failed to legalize operation 'arith.remsi'" in said


def test_the_issue_follows_irees_form_and_replay_takes_the_run(for_vulkan):
    issue = next(each for each in for_vulkan.blockers[0].files if each.role == "issue")
    text = (for_vulkan.path / issue.path).read_text()
    assert "### Steps to reproduce your issue" in text
    assert f"iree-compile repro.mlir {VULKAN}" in text
    assert re.search(r"- iree \d\S+ @ \w{40}", text)
    assert [each.status for each in mlirinspect.replay(for_vulkan)] == ["fails"]


def test_a_failure_that_prints_nothing_is_pinned():
    run = mlirinspect.pin(file := saved(SILENT), pipeline="iree")
    [blocker] = run.blockers
    assert run.failure.pass_name == "torch-iree-torch-unstructured-to-linalg-ext"
    assert (blocker.origins[0].line, blocker.confirmed) == (line_of(file, "fft_rfft"), True)
    assert "tanh" not in repro_ir(run)


def test_a_type_that_iree_cannot_read_is_blamed_where_it_is_used():
    csr = "#sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>"
    sparse = f"!torch.vtensor<[4,6],f32,{csr}>"
    lines = [unary("y", "tanh", "x"), f"%z = torch.aten.sin %s : {sparse} -> {F32}"]
    file = saved(function(lines, {"y": F32, "z": F32}, f"%x: {F32}, %s: {sparse}"))
    [blocker] = mlirinspect.pin(file, pipeline="iree").blockers
    assert (blocker.pass_name, blocker.confirmed) == ("IREE's parser", True)
    assert blocker.origins[0].line == line_of(file, "aten.sin")


def test_external_parameters_are_no_blocker():
    file = CASES / "verdicts" / "turbine_globals.mlir"
    assert mlirinspect.lower(file, pipeline="iree").status == "lowered"
    with pytest.raises(InputError, match="--pipeline iree"):
        mlirinspect.lower(file)


def test_a_phase_and_the_module_are_emitted_for_irees_tools():
    run = mlirinspect.lower(saved(TANH), pipeline="iree")
    assert "flow.dispatch" in run.step("flow").ir
    mlirinspect.emit(run, "flow", output="flow.mlir")
    resumed = mlirinspect.lower("flow.mlir", pipeline="iree", from_="flow")
    assert [each.stage for each in resumed.steps[:2]] == ["flow", "stream"]
    mlirinspect.emit(resumed, output="tanh.vmfb")
    command = [need_program("iree-run-module"), "--module=tanh.vmfb", "--function=main"]
    printed = subprocess.check_output([*command, "--input=4x6xf32=1"], text=True)
    assert "0.761594" in printed


class Weighted(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(80, 80), torch.nn.Linear(80, 80))
        self.scale = torch.nn.Parameter(torch.tensor(scale))

    def forward(self, x):
        return self.layers(x) * (self.scale * 2)


def test_steps_hide_what_iree_makes_of_a_weight_and_nothing_else():
    run = mlirinspect.lower(Weighted(0.3515625), (torch.ones(2, 80),), pipeline="iree")
    assert not [each.stage for each in run.steps if re.search(r"3\.?515625|7\.?03125", each.ir)]
    # The size of the buffer that holds the weights is no secret.
    assert "arith.constant 51840 : index" in run.step("stream").ir


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"iree_flags": "--iree-opt-levl=O3"}, "Did you mean '--iree-opt-level=O3'"),
        ({"iree_flags": "--iree-hal-target-device=hip"}, "--iree-rocm-target"),
        ({"iree_flags": "--iree-llvmcpu-target-triple=riscv64"}, "refuses these flags"),
        ({"iree_flags": "--compile-to=flow"}, "--to"),
        ({"iree_flags": "O3"}, "is no flag"),
        ({"iree_flags": VULKAN, "pipeline": "tosa"}, "only with --pipeline iree"),
        ({"pipeline": "iree", "skip": "iree-compile-to-abi"}, "cannot be left out"),
    ],
)
def test_bad_flags_are_not_blamed_on_the_source(options, words):
    with pytest.raises(InputError, match=words):
        mlirinspect.lower(saved(TANH), output="run", **options)
    assert not Path("run").exists()


def test_a_flag_that_names_a_program_is_not_taken_from_a_run():
    linker = Installation.of_packages().compiler.path.with_name("iree-lld")
    flags = f"--iree-llvmcpu-embedded-linker-path={linker}"
    run = mlirinspect.lower(saved(TANH), iree_flags=flags, to="input")
    with pytest.raises(InputError, match="could run a program"):
        mlirinspect.lower(run, to="abi")
    assert mlirinspect.lower(run, to="abi", iree_flags=flags).status == "lowered"


OPTIONS = st.lists(
    st.sampled_from(
        [
            *(f"{iree_flags.DEVICE}={each}" for each in ("local", "vulkan")),
            *(f"{iree_flags.CPU}={each}" for each in ("host", "generic")),
            f"{iree_flags.LOCAL_BACKENDS}=vmvx",
            f"{iree_flags.BACKENDS}=llvm-cpu",
            "iree-opt-level=O3",
            "iree-codegen-tuning-spec-path=my 'spec'.mlir",
        ]
    ),
    unique_by=iree_flags.name_of,
).map(tuple)


@given(OPTIONS)
def test_flags_survive_being_completed_written_and_read(options):
    whole = iree_flags.with_target(options)
    assert whole[len(whole) - len(options) :] == options
    assert iree_flags.with_target(whole) == whole
    text = iree_flags.flags_text(iree_flags.without_default_target(whole))
    assert iree_flags.with_target(iree_flags.read_flags(text)) == whole


@pytest.mark.parametrize("header", ["TilePass: iree-tile{size=4}", "TilePass (iree-tile)"])
def test_a_crash_is_that_of_the_last_pass_that_began(header):
    log = f"""\
// -----// IR Dump Before CSE: cse //----- //
func.func @main_dispatch_3_matmul_2x2xf32() {{...}}

// -----// IR Dump Before {header} //----- //
module {{...}}

LLVM ERROR: Cannot select
""".encode()
    transcript = Transcript()
    transcript.read(log[start : start + 7] for start in range(0, len(log), 7))
    failure = transcript.failure(Pass("iree-compile-to-hal"), Ending.from_status(-6))
    assert (failure.kind, failure.pass_name) == ("crash", "iree-tile")
    assert failure.dispatch == "main_dispatch_3_matmul_2x2xf32"
    assert failure.detail == "LLVM ERROR: Cannot select"
