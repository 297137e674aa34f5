"""The look-up, on a made-up checkout in which most messages occur more than once."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlirinspect.diagnose.upstream.checkout import Checkout
from mlirinspect.diagnose.upstream.cpp import CppFile, Span
from mlirinspect.diagnose.upstream.lookup import Lookup
from mlirinspect.diagnose.upstream.staleness import why_it_may_differ
from mlirinspect.records.blocker import NO_WORDS, Blocker, Reason
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import Pass
from tests.upstream.support import CHECKOUT, committed_copy, git, marked

PASSES = {
    "tosa": "convert-torch-to-tosa",
    "linalg": "convert-torch-to-linalg",
    "onnx": "convert-torch-onnx-to-torch",
}
VIEW, SLICE = "ConvertAtenOp<AtenViewOp>", "ConvertAtenOp<AtenSliceTensorOp>"
ONNX, ELEMENTWISE = "OnnxCustomOpConversionPattern", "ConvertElementwiseOp"
STATIC = "result type must be statically shaped"
TOSA_FILE = "lib/Conversion/TorchToTosa/TorchToTosa.cpp"


def looked_up(stage, op, *reasons, root=CHECKOUT):
    operator = op if op.startswith(("onnx.", "torch.")) else None
    name = "torch.operator" if operator else f"torch.aten.{op}"
    origins = (Origin(0, name, operator=operator),)
    blocker = Blocker(name, Failure(Kind.LEGALIZE, "", stage), 1, origins, reasons=reasons)
    return Lookup(Checkout(root)).add_to(blocker, [Pass(PASSES[stage], stage=stage)], None)


def located(stage, op, pattern, text, root=CHECKOUT):
    return looked_up(stage, op, Reason(text, pattern), root=root).reasons[0]


@pytest.mark.parametrize(
    ("stage", "op", "pattern", "text", "mark"),
    [
        ("tosa", "view", VIEW, STATIC, "view-static"),
        ("tosa", "slice.Tensor", SLICE, STATIC, "slice-static"),
        ("tosa", "view", VIEW, "the size is a secret", "secret"),
        ("tosa", "view", VIEW, "the tensor is empty", "base"),
        ("tosa", "view", VIEW, "it is strided", "utility"),
        ("tosa", "view", VIEW, "rank 7 is more than TOSA allows", "rank"),
        ("tosa", "view", VIEW, "'torch.aten.view' op cannot view 'f32' as 3", "streamed"),
        ("tosa", "view", VIEW, 'mode "a" or "b"', "raw"),
        ("tosa", "view", VIEW, "axis 1 of 4 is too long", "formatted"),
        ("tosa", "view", VIEW, 'the stride is "2"', "variable"),
        ("tosa", "view", VIEW, NO_WORDS, "view"),
        ("tosa", "roll", "DecomposeAtenRollOp", "the shifts vary", "shifts"),
        (
            "tosa",
            "sum",
            "ConvertReduction<AtenSumOp, &addUp>",
            "cannot add these up",
            "by-template-argument",
        ),
        ("linalg", "asin", ELEMENTWISE, "floats only", "asin-floats"),
        ("linalg", "acos", ELEMENTWISE, "floats only", "acos-floats"),
        ("linalg", "asin", ELEMENTWISE, "anything but acos", "negated"),
        ("onnx", "onnx.Resize", ONNX, "this mode is unknown", "resize-mode"),
        ("onnx", "onnx.Resize", ONNX, "no matching versioned converter", "onnx"),
        ("onnx", "onnx.Resize", ONNX, NO_WORDS, "resize"),
    ],
)
def test_a_reason_gets_the_line_that_its_own_pattern_reaches(stage, op, pattern, text, mark):
    assert str(located(stage, op, pattern, text).cpp_line) == marked(mark)


@pytest.mark.parametrize(
    ("pattern", "text", "doubt", "marks"),
    [
        (VIEW, "said twice", "several places", ["first", "second"]),
        (VIEW, "cannot add these up", "does not say this", ["view"]),
        (VIEW, "rank 7 is fine", "does not say this", ["view"]),
        (VIEW, "a macro's text", "does not say this", ["view"]),
        ("ConvertAtenOp<AtenSortOp>", "the tensor is empty", "does not have this pattern", []),
        ("", STATIC, "does not have this pattern", []),
    ],
)
def test_an_uncertain_line_is_not_guessed(pattern, text, doubt, marks):
    reason = located("tosa", "view", pattern, text)
    assert (reason.file, reason.line) == (None, None)
    assert doubt in reason.doubt
    assert list(map(str, reason.candidates)) == list(map(marked, marks))


def test_onnxs_last_word_leads_on_to_the_operators_own_converter():
    reason = located("onnx", "onnx.Resize", ONNX, "no matching versioned converter")
    assert list(map(str, reason.candidates)) == [marked("resize")]


@given(st.lists(st.text(st.sampled_from("ab \"'\\/*{};#\n"), max_size=6), min_size=1, max_size=4))
def test_a_message_is_read_however_it_is_split_and_whatever_it_holds(pieces):
    split = ' // "a comment" {\n'.join(map(json.dumps, pieces))
    file = CppFile("a.cpp", f"void first() {{ say({split}); }}\nvoid second() {{}}")
    assert [each.text for each in file.literals_in(Span(0, len(file.text)))] == ["".join(pieces)]
    assert [each.name for each in file.definitions] == ["first", "second"]


@pytest.mark.parametrize(
    ("stage", "op", "file", "examples"),
    [
        ("tosa", "asin", "TorchToTosa.cpp", {"convert-torch-to-linalg": "linalg-asin"}),
        ("linalg", "fmod.Scalar", "Remainders.cpp", {"convert-torch-to-tosa": "tosa-fmod"}),
        ("tosa", "roll", "TorchToTosa.cpp", {"torch-decompose-complex-ops": "decompose-roll"}),
        ("tosa", "torch.aten.lgamma", "torch_ods_gen.py", {}),
        ("onnx", "onnx.Unique", "DefaultDomainQtoZ.cpp", {}),
    ],
)
def test_a_missing_pattern_gets_a_file_and_examples(stage, op, file, examples):
    upstream = looked_up(stage, op).upstream
    assert Path(upstream.belongs_in.file).name == file
    assert {name: str(each) for name, each in upstream.lowerings.items()} == {
        name: marked(mark) for name, mark in examples.items()
    }


@pytest.mark.parametrize("op", ["view", "torch.aten.roll"])
def test_a_checkout_that_has_what_the_compiler_lacks_is_pointed_out(op):
    upstream = looked_up("tosa", op).upstream
    assert upstream.belongs_in is None
    assert "which the compiler" in upstream.caveats[0]


@pytest.mark.parametrize(
    ("stage", "op", "tests"),
    [
        ("tosa", "slice.Tensor", {"Trimmed_basic": "FX_IMPORTER_TOSA_XFAIL_SET"}),
        ("tosa", "asin", {"Sine_basic": "FX_IMPORTER_TOSA_XFAIL_SET"}),
        ("tosa", "avg_pool2d", {"Pooled_basic": "FX_IMPORTER_TOSA_XFAIL_SET"}),
        ("tosa", "roll", {"Rolled_basic": "TOSA_CRASHING_SET"}),
        ("linalg", "roll", {"Shifted_basic": "LINALG_XFAIL_SET"}),
        ("linalg", "fmod.Scalar", {"ByScalar_basic": "LINALG_XFAIL_SET"}),
        ("linalg", "asin", {}),
    ],
)
def test_expected_failures_use_the_op_and_are_listed_for_the_back_end(stage, op, tests):
    found = looked_up(stage, op).upstream.expected_failures
    assert {each.test: each.listed_in for each in found} == tests


def test_a_permalink_names_a_published_commit_in_which_the_file_is_the_same():
    root, first = committed_copy()
    line = marked("secret").rpartition(":")[2]

    def url():
        return located("tosa", "view", VIEW, "the size is a secret", root).url

    assert url() == f"https://github.com/llvm/torch-mlir/blob/{first}/{TOSA_FILE}#L{line}"
    git(root, "remote", "add", "mine", "https://me:token@github.com/me/fork.git")
    assert url() is None
    git(root, "update-ref", "refs/remotes/mine/main", first)
    git(root, "commit", "-qm", "Not pushed", "--allow-empty")
    assert url() == f"https://github.com/me/fork/blob/{first}/{TOSA_FILE}#L{line}"
    (root / TOSA_FILE).write_text("\n" + (root / TOSA_FILE).read_text())
    assert url() is None


def test_a_checkout_from_windows_gives_the_same_lines_and_links():
    root, _ = committed_copy()
    text = (root / TOSA_FILE).read_text()
    (root / TOSA_FILE).write_text(text, "utf-8-sig", newline="\r\n")
    reason = located("tosa", "slice.Tensor", SLICE, STATIC, root)
    assert str(reason.cpp_line) == marked("slice-static")
    assert reason.url


def test_a_wheel_matches_only_a_checkout_of_its_day():
    checkout = Checkout(committed_copy()[0])
    assert why_it_may_differ(checkout, "20200103", None) is None
    assert "2020-01-02, and the wheel of 2020-03-01" in why_it_may_differ(
        checkout, "20200301", None
    )
    assert "Nothing shows" in why_it_may_differ(checkout, "0.0.1", None)
    assert "Nothing shows" in why_it_may_differ(Checkout(CHECKOUT), "20200103", None)


def test_a_build_matches_its_checkout_until_a_file_changes():
    root = Path(shutil.copytree(CHECKOUT, "torch-mlir")).resolve()
    program = Path("build/bin/torch-mlir-opt")
    program.parent.mkdir(parents=True)
    program.touch()
    assert "Nothing shows" in why_it_may_differ(Checkout(root), None, program)
    Path("build/CMakeCache.txt").write_text(f"LLVM_EXTERNAL_TORCH_MLIR_SOURCE_DIR:PATH={root}\n")
    assert why_it_may_differ(Checkout(root), None, program) is None
    os.utime(root / TOSA_FILE, (0, program.stat().st_mtime + 1))
    assert f"{TOSA_FILE} changed after" in why_it_may_differ(Checkout(root), None, program)
