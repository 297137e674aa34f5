"""The three ways of hearing patterns: the hooks, `--debug-only` and `--log-actions-to`."""

import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlirinspect.process import Limits, worker
from mlirinspect.records.pipeline import parse_passes
from mlirinspect.toolchain import InvalidIR, OptWithWheel, find_opt
from mlirinspect.toolchain.listening.logs import read_action_log, read_debug_log
from mlirinspect.toolchain.listening.symbols import SymbolTable
from mlirinspect.toolchain.listening.trace import pattern_name
from mlirinspect.toolchain.opt.program import bundled_opt, native_libraries
from tests.support import ROOT, need_program

SOURCE = """\
func.func @main(%x: tensor<2xf32>, %y: tensor<*xf32>, %a: f32) -> (tensor<2xf32>, tensor<*xf32>, f32) {
  %0 = tosa.tanh %x : (tensor<2xf32>) -> tensor<2xf32>
  %1 = tosa.exp %y : (tensor<*xf32>) -> tensor<*xf32>
  %2 = arith.mulf %a, %a : f32
  return %0, %1, %2 : tensor<2xf32>, tensor<*xf32>, f32
}
"""  # noqa: E501
PASSES = parse_passes("func.func(canonicalize,tosa-to-linalg)")
# What mlir-opt 22, built with assertions, logs for the above. No such build comes with Debian.
DEBUG_LOG = (ROOT / "tests" / "fixtures" / "debug-only-llvm22.log").read_text()


def check_attempts(attempts):
    by_pattern = {each.pattern: each for each in attempts}
    tanh, exp = by_pattern["PointwiseConverter<TanhOp>"], by_pattern["PointwiseConverter<ExpOp>"]
    assert (tanh.op.name, tanh.applied, tanh.in_conversion) == ("tosa.tanh", True, True)
    assert {"math.tanh", "linalg.generic"} <= {op.name for op in tanh.made}
    assert (exp.applied, exp.said, exp.made) == (False, ["Unranked tensors not supported"], [])
    greedy = by_pattern["MulFOfNegF"]
    assert (greedy.op.name, greedy.applied, greedy.in_conversion) == ("arith.mulf", False, False)
    assert "no operation that defines" in greedy.said[0]


def test_the_wheel_tells_each_attempt(toolchain):
    traces = toolchain.listen(SOURCE, PASSES, Limits())
    assert [(each.failed, each.deaf) for each in traces] == [(False, ""), (True, "")]
    check_attempts([attempt for each in traces for attempt in each.attempts])


@pytest.mark.parametrize("tag", ["", r"^\[.*?\] ?"], ids=["tagged", "untagged"])
def test_a_debug_log_tells_the_same(tag):
    check_attempts(read_debug_log(re.sub(tag, "", DEBUG_LOG, flags=re.MULTILINE)))


@given(st.lists(st.sampled_from(DEBUG_LOG.splitlines()) | st.text(max_size=20)))
def test_a_jumbled_log_gives_only_attempts_that_it_has(lines):
    log = "\n".join(lines)
    assert len(read_debug_log(log)) <= log.count("* Pattern")
    assert not any(read_action_log(log))


def test_a_release_build_names_the_patterns_of_each_pass():
    with OptWithWheel(find_opt(need_program("iree-opt"))) as program:
        passes = parse_passes("func.func(canonicalize,cse)")
        first, second = program.listen(SOURCE, passes, Limits())
    assert first.deaf == "iree-opt was built without assertions"
    assert ("arith.mulf", "MulFOfNegF") in {(each.op.name, each.pattern) for each in first.attempts}
    assert not second.attempts


def test_a_patched_process_runs_nothing_else(toolchain):
    # Only the patched one takes an op of no dialect.
    unregistered = '"no.such_op"() : () -> ()'
    assert toolchain.listen(unregistered, PASSES[:1], Limits())
    with pytest.raises(InvalidIR):
        toolchain.run(unregistered, (), Limits())


def test_listening_goes_on_when_the_worker_is_renewed(toolchain, monkeypatch):
    monkeypatch.setattr(worker, "_TASKS_PER_PROCESS", 1)
    assert [each.deaf for each in toolchain.listen(SOURCE, PASSES, Limits())] == ["", ""]


def test_symbols_agree_with_nm(tmp_path):
    library = min(native_libraries(), key=lambda each: each.stat().st_size)
    table = SymbolTable.of(bundled_opt())
    command = f"{need_program('nm')} -pS {bundled_opt()} | grep -m3 ' d _ZTVN12_GLOBAL'"
    listed = subprocess.run(command, shell=True, capture_output=True, text=True).stdout.splitlines()
    assert len(listed) == 3
    for offset, size, _, name in map(str.split, listed):
        assert table.find(name) == (int(offset, 16), int(size, 16))
        assert table.name_at(int(offset, 16)) == name
        assert table.find(name[:-1]) is None
    subprocess.run([need_program("strip"), "-o", tmp_path / "stripped", library], check=True)
    assert SymbolTable.of(tmp_path / "stripped") is None


@pytest.mark.parametrize(
    ("cpp_class", "name"),
    [
        ("mlir::torch::{anonymous}::Convert<mlir::torch::Torch::AtenOp>", "Convert<AtenOp>"),
        ("(anonymous namespace)::Outer<mlir::Inner<mlir::Op> >", "Outer<Inner<Op>>"),
        ("mlir::RewritePatternSet::add<mlir::AddOp>(int)::FnPattern", "FnPattern<AddOp>"),
    ],
)
def test_pattern_names_lose_their_namespaces(cpp_class, name):
    assert pattern_name(cpp_class) == name
