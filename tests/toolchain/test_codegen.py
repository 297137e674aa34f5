import re
import struct

import llvmlite.binding as llvm
import pytest
from hypothesis import given, strategies

import mlirinspect
from mlirinspect.compare.history import read_step
from mlirinspect.ir.text import strip_locations
from mlirinspect.toolchain.codegen.llvm_literals import with_portable_floats
from mlirinspect.toolchain.codegen.tasks import emit_asm, optimize, translate

STAGES = ["llvm-ir", "llvm-opt", "asm"]


def lower_llvm(tmp_path, body, **options):
    (tmp_path / "f.mlir").write_text(body)
    return mlirinspect.lower("f.mlir", **{"from_": "llvm", "to": "asm", **options})


def test_three_steps_follow_the_llvm_dialect(mlp_run):
    run = mlirinspect.lower(mlp_run, to="asm")
    translated, optimised, assembly = steps = run.steps[-3:]
    assert run.status == "lowered"
    assert [(step.stage, step.suffix) for step in steps] == list(
        zip(STAGES, [".ll", ".ll", ".s"], strict=True)
    )
    assert "external constant [1 x [3 x float]]" in translated.ir
    assert translated.op_counts["insertvalue"] > optimised.op_counts.get("insertvalue", 0)
    assert "main:" in assembly.ir and assembly.ops > 100
    assert "torch-mlir" in run.manifest.versions["llvm-ir"]
    assert "llvmlite" in run.manifest.versions["asm"]


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm64-apple-macosx"])
def test_origins_reach_the_assembly_and_change_no_code(mlp_run, triple):
    run = mlirinspect.lower(mlp_run, to="asm", set=[f"optimize-llvm-ir.triple={triple}"])
    assembly = read_step(run.step("asm"))
    roots = [at for at, op in enumerate(assembly.ops) if op and "sqrt" in op]
    assert {run.origins[each].op for at in roots for each in assembly.origins[at]} == {
        "torch.aten.rsqrt"
    }

    def without_numbers(lines):
        return [re.sub(r"!\d+", "!", line) for line in lines]

    text = strip_locations(run.step("llvm").ir)
    for task, stage in zip((translate, optimize, emit_asm), STAGES, strict=True):
        text = list(task(text, {"triple": triple}))[-1].ir
        traced = read_step(run.step(stage)).lines
        assert without_numbers(traced) == without_numbers(text.removesuffix("\n").split("\n"))


def test_they_are_not_run_by_default(mlp_run):
    assert mlp_run.steps[-1].stage == "llvm"


def test_assembly_is_for_the_target_that_was_optimised_for(tmp_path):
    function = "llvm.func @f(%x: f32) -> f32 { %0 = llvm.fmul %x, %x : f32\n llvm.return %0 : f32 }"
    run = lower_llvm(tmp_path, function, set=["optimize-llvm-ir.triple=aarch64-linux-gnu"])
    assert "fmul\ts0, s0, s0" in run.step("asm").ir


def test_a_crash_in_instruction_selection_leaves_its_input(tmp_path):
    function = """llvm.func @f() -> i32 {
      %0 = llvm.call_intrinsic "llvm.amdgcn.workitem.id.x"() : () -> i32
      llvm.return %0 : i32
    }"""
    run = lower_llvm(tmp_path, function)
    assert (run.failure.kind, run.failure.stage) == ("crash", "asm")
    assert "Cannot select" in run.failure.detail
    assert run.steps[-1].ir == run.step("llvm-opt").ir
    assert "amdgcn.workitem" in run.steps[-1].ir


def test_what_cannot_be_translated_is_named(tmp_path):
    run = lower_llvm(tmp_path, "func.func @f() { return }")
    assert (run.failure.kind, run.failure.stage) == ("error", "llvm-ir")
    assert "func.func" in run.failure.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": ["emit-asm.levle=1"]}, "Did you mean 'level'"),
        ({"set": ["emit-asm.level=9"]}, "0 to 3"),
        ({"skip": ["translate-to-llvm-ir"]}, "reads .ll files"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(mlp_run, options, message):
    with pytest.raises(mlirinspect.InputError, match=message):
        mlirinspect.lower(mlp_run, to="asm", **options)


@given(strategies.floats(width=32, allow_nan=False))
def test_a_float_keeps_its_value(value):
    bits = struct.pack(">f", value).hex().upper()
    module = llvm.parse_assembly(with_portable_floats(f"@x = constant float f0x{bits}"))
    printed = str(module.get_global_variable("x")).split()[-1]
    is_hex = printed.startswith("0x")
    number = struct.unpack(">Q", struct.pack(">d", value))[0] if is_hex else value
    assert (int(printed, 16) if is_hex else float(printed)) == number


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("fcmp olt float %0, 1.000000e-01", "fcmp olt float %0, 0x3FB99999A0000000"),
        ("[half -inf, half +qnan]", "[half 0xHFC00, half 0xH7E00]"),
        ("fpext bfloat 1.000000e+00 to double", "fpext bfloat 0xR3F80 to double"),
        ('c"float -inf" ; 1.0e+00', 'c"float -inf" ; 1.0e+00'),
    ],
)
def test_literals_are_written_as_their_type(new, old):
    assert with_portable_floats(new) == old
