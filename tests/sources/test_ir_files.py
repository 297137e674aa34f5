"""IR as people have it: saved by Windows, pasted from a page, cut off, or from another version."""

import contextlib
import gzip
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlirinspect
from mlirinspect.ir import mending
from mlirinspect.ir.text import strip_locations
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.pipeline import load_pipeline, parse_passes
from mlirinspect.sources import resolve
from mlirinspect.sources.base import NO_WEIGHTS
from mlirinspect.toolchain import Form, bundled_opt
from mlirinspect.toolchain.opt.transcript import crash_report, read_diagnostics
from tests.importing import capture_with
from tests.support import CASES, cli, need_program

TYPE = "!torch.vtensor<[2],f32>"
CLEAN = f"""\
module {{
  func.func @main(%x: {TYPE}) -> {TYPE} {{
    // Größe "zwei"
    %a = torch.vtensor.literal(dense<[1.0, 2.0]> : tensor<2xf32>) : {TYPE}
    %b = torch.vtensor.literal(dense<[3.0, 4.0]> : tensor<2xf32>) : {TYPE}
    %0 = torch.aten.mul.Tensor %x, %a : {TYPE}, {TYPE} -> {TYPE}
    %1 = "torch.aten.mul.Tensor"(%0, %b) : ({TYPE}, {TYPE}) -> {TYPE}
    return %1 : {TYPE}
  }}
}}
"""
OLD_TOSA = """\
func.func @main() -> tensor<f32> {
  %0 = "tosa.const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  return %0 : tensor<f32>
}
"""


@pytest.fixture
def run_of(toolchain):
    def make(content, name="model.mlir", **options):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return capture_with(toolchain, name, **{"to": "tosa"} | options)

    return make


def result_of(run):
    return [strip_locations(step.ir).strip() for step in run.steps]


def lines_of(run):
    return [origin.line for origin in run.origins[1:]]


def each_line(form):
    return "".join(form.format(line, number) for number, line in enumerate(CLEAN.splitlines(), 1))


SENT = {
    "byte order mark": (CLEAN.encode("utf-8-sig"), 0),
    "UTF-16": (CLEAN.replace("\n", "\r\n").encode("utf-16"), 0),
    "read it as UTF-16": (CLEAN.encode("utf-16-le"), 0),
    "invisible spaces": (CLEAN.replace("  ", "\u00a0 ").encode("cp1252"), 0),
    "CR line ends": (CLEAN.replace("\n", "\r\n"), 0),
    "no-break": (CLEAN.replace(" ", "\u00a0"), 0),
    "curly quotes": (re.sub('"(.*?)"', "\u201c\\1\u201d", CLEAN), 0),
    "colour codes": (each_line("\x1b[1;32m{}\x1b[0m\n"), 0),
    "fence": (f"It fails:\n```sh\nopt x.mlir\n```\n\n```mlir\n{CLEAN}```\nAny idea?", 6),
    "Markdown fence": (f"{CLEAN}```", 0),
    "bars": (each_line("| {} |\n"), 0),
    "table's bars": ("| | |\n| --- | --- |\n" + each_line("| {1} | {0} |\n"), 2),
    "removed a table": (each_line("|  | {} |\n"), 0),
    "never defined": (re.sub(r"(?m)(f32>|  \})$", r"\1 loc(#loc7)", CLEAN), 0),
    "in a module": ("\n" + CLEAN.removeprefix("module {\n").removesuffix("}\n"), 0),
    "gzip": (gzip.compress(CLEAN.encode()), 0),
}


@pytest.mark.parametrize("mend", SENT)
def test_a_mended_file_gives_the_result_of_the_clean_one(mend, run_of):
    content, lines_above = SENT[mend]
    clean, sent = run_of(CLEAN), run_of(content)
    assert result_of(sent) == result_of(clean)
    assert lines_of(sent) == [line + lines_above for line in lines_of(clean)]
    assert mend in sent.notes[0]
    assert clean.notes == ()


def test_generic_syntax_and_bytecode_give_the_same_result(run_of, toolchain):
    clean = run_of(CLEAN)
    generic = toolchain.run(CLEAN, (), Limits(), form=Form.GENERIC).ir
    bytecode = clean.source_file.read_bytes()
    for content in (generic, bytecode, gzip.compress(bytecode)):
        assert result_of(run_of(content, "model.mlirbc")) == result_of(clean)


def test_a_lost_alias_inside_a_location_leaves_the_rest(run_of):
    text = CLEAN.replace(f"%1 : {TYPE}", f"%1 : {TYPE} loc(#loc2)")
    text += '#loc1 = loc("m.py":5:0)\n#loc2 = loc(callsite(#loc1 at #loc9))\n#loc3 = loc(#loc8)\n'
    assert run_of(text).origins[-1].position == "m.py:5"


@pytest.mark.parametrize(
    "elided", ["dense_resource<__elided__>", 'opaque<"_", "0xDEADBEEF">', "dense<...>"]
)
def test_elided_constants_stay_apart_and_are_noted(elided, run_of):
    clean, sent = run_of(CLEAN), run_of(re.sub(r"dense<.*?>", elided, CLEAN))
    assert [step.op_counts for step in sent.steps] == [step.op_counts for step in clean.steps]
    assert NO_WEIGHTS in sent.notes


def test_weights_that_are_there_are_not_noted_as_missing(run_of):
    assert run_of((CASES / "tosa_roll.mlir").read_text(), to="torch").notes == ()


def test_a_lit_file_is_run_by_its_parts(run_of):
    failing = (CASES / "tosa_roll.mlir").read_text()
    invalid = "// expected-error @+1 {{undeclared}}\nfunc.func @f() {\n  return %x : i32\n}\n"
    lit = "// -----\n".join(["// RUN: opt %s\n", CLEAN, invalid, failing, CLEAN])

    run = run_of(lit)

    assert run.failure.pass_name == "convert-torch-to-tosa"
    verdicts = [re.match(r"part \d \(line \d+\) (\w+ ?\w*)", n)[1] for n in run.notes[:4]]
    assert verdicts == ["lowers", "is not", "fails in", "lowers"]
    roll = next(origin for origin in run.origins if origin.op == "torch.aten.roll")
    assert "torch.aten.roll" in lit.split("\n")[roll.line - 1]
    assert result_of(run_of(lit, part=4)) == result_of(run_of(CLEAN))
    with pytest.raises(mlirinspect.InputError, match="Its parts are 1 to 4"):
        run_of(lit, part=5)
    with pytest.raises(mlirinspect.InputError, match=r"model\.mlir:16:.*undeclared"):
        run_of(lit.replace("expected-error", ""))


def test_a_truncated_file_is_named_as_truncated(run_of):
    weights = (CASES / "tosa_roll.mlir").read_text()
    bytecode = run_of(CLEAN).source_file.read_bytes()
    cuts = [CLEAN[:end] for end in range(20, len(CLEAN) - 2, 37)]
    for cut in (*cuts, weights[:-60], gzip.compress(CLEAN.encode())[:-30], bytecode[:-40]):
        with pytest.raises(mlirinspect.InputError, match="is truncated"):
            run_of(cut)


def test_a_slip_in_the_middle_is_neither_truncation_nor_age(run_of):
    with pytest.raises(mlirinspect.InputError, match=r"model\.mlir:6:") as refusal:
        run_of(CLEAN.replace("%x, %a", "%x, %c"))
    assert "This is not valid IR" in refusal.value.hint


@pytest.mark.parametrize(
    ("text", "op"),
    [
        (OLD_TOSA, "tosa.const"),
        ((CASES / "parse_old_gelu_signature.mlir").read_text(), "aten.gelu"),
    ],
    ids=["tosa", "gelu"],
)
def test_older_ir_is_recognised(text, op, run_of):
    with pytest.raises(mlirinspect.InputError) as refusal:
        run_of(text)
    assert op in refusal.value.message.split("\n")[1]
    assert "older version" in refusal.value.hint and "--opt" in refusal.value.hint


def test_older_ir_is_diffed_and_shown_as_it_is_and_lowered_by_its_own_build():
    Path("old.mlir").write_text(OLD_TOSA)
    Path("new.mlir").write_bytes(OLD_TOSA.replace("1.0", "2.0").encode("utf-16"))
    assert "dense<2.0>" in cli("diff", "old.mlir", "new.mlir").stdout
    assert "dense<2.0>" in cli("show", "new.mlir").stdout
    run = mlirinspect.lower("old.mlir", to="linalg", opt=need_program("mlir-opt-19"))
    assert "arith.constant" in run.steps[-1].op_counts


def test_a_run_with_odd_names_opens_elsewhere(run_of, tmp_path):
    run = run_of(CLEAN, "mes modèles/模型 1.mlir", output="runs é/a b")
    moved = mlirinspect.Run(shutil.move(run.path, tmp_path / "elsewhere"))
    assert moved.origins[2].file == "mes modèles/模型 1.mlir"
    assert "tosa.mul" in moved.steps[-1].ir
    assert str(tmp_path) not in (moved.path / "run.json").read_text()
    assert mlirinspect.lower(moved, opt=bundled_opt()).status == "lowered"


def test_stdin_is_read_without_torch():
    done = cli("lower", "-", "--to", "tosa", stdin=CLEAN, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert re.search(r"\| +click$", done.stderr, re.MULTILINE)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "holds no ops"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "neither MLIR text nor"),
        (b"\x1f\x8bnot gzip at all", "is damaged"),
        ("module {\n" * 100_000, "nests more than 500"),
    ],
    ids=["empty", "image", "gzip", "deep"],
)
def test_what_is_no_ir_is_refused(content, complaint, run_of):
    with pytest.raises(mlirinspect.InputError, match=complaint):
        run_of(content)
    assert not list(Path().glob("reports/*"))


def test_nesting_up_to_the_limit_works():
    depth = mending.MAX_NESTING - 1
    Path("deep.mlir").write_text("module {\n" * depth + "func.func private @f()\n" + "}\n" * depth)
    assert mlirinspect.lower("deep.mlir", pass_pipeline="cse").steps[-1].ops == depth + 1


def test_a_file_past_the_size_limit_is_refused_unread(run_of, monkeypatch):
    with Path("huge.mlir").open("wb") as sparse:
        sparse.truncate(mending.MAX_TEXT_BYTES + 1)
    with pytest.raises(mlirinspect.InputError, match="more than 4 GB"):
        resolve("huge.mlir", None, {})
    monkeypatch.setattr(mending, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(mlirinspect.InputError, match="Save it as bytecode"):
        run_of(gzip.compress(b" " * 2000))


TOML = '# Größe\n[[stage]]\nname = "tidy"\npasses = [\n  "cse",\n  "func.func(canonicalize)",\n]\n'


@pytest.mark.parametrize(
    "saved",
    [
        TOML.encode("utf-8-sig"),
        TOML.replace("\n", "\r\n").encode("utf-16"),
        TOML.replace("\n", "\r").encode("cp1252"),
        TOML.replace(" ", "\u00a0").encode(),
        re.sub('"(.*?)"', "\u201c\\1\u201d", TOML).encode(),
        f"```toml\n{TOML}```\n".encode(),
    ],
    ids=["bom", "powershell", "cp1252", "no-break", "curly", "fence"],
)
def test_a_pipeline_file_is_read_as_people_save_it(saved):
    Path("mine.toml").write_bytes(saved)
    [stage] = load_pipeline("mine.toml").stages
    assert (stage.name, stage.passes) == ("tidy", parse_passes("cse,func.func(canonicalize)"))


SCRAPS = [
    *CLEAN.splitlines(keepends=True),
    *'{}()<>[]|"\\\n\r\u00a0\ufeff^',
    *("```", "// -----\n", "loc(", "#loc1", " = ", "\n{-#", "dense<...>", "a.mlir:1:2: error: "),
    *("note: see current operation: ", "Stack dump:\n"),
]
scrambled = st.lists(st.sampled_from(SCRAPS), max_size=40).map("".join)


@given(scrambled, st.sampled_from(["utf-8", "utf-16"]), st.binary(max_size=4))
def test_no_text_gives_a_traceback(toolchain, tmp_path_factory, text, encoding, tail):
    file = tmp_path_factory.getbasetemp() / "scrambled.mlir"
    file.write_bytes(text.encode(encoding) + tail)
    with contextlib.suppress(mlirinspect.InputError):
        source = resolve(file, None, {})
        assert source.load(file.with_suffix(".mlirbc"), toolchain, Limits(), Progress()).provenance
    for diagnostic in read_diagnostics(text)[0]:
        assert diagnostic.severity == "error"
    assert (crash_report(text) is None) or "Stack dump" in text


@pytest.mark.parametrize("unit", [" ", "\n", '\\"', "// -----// IR Dump After "])
@pytest.mark.parametrize("start", ["| ", "\n{-#\n"])
def test_long_repeats_do_not_hang(start, unit):
    """A reader that took quadratic time would need hours for these."""
    Path("long.mlir").write_text(f"{start}{unit * (1_000_000 // len(unit))}é", encoding="utf-8")
    with contextlib.suppress(mlirinspect.InputError):
        assert resolve("long.mlir", None, {}).text.endswith("é")


@given(scrambled.map(lambda text: text.replace("\r", "")))
def test_mending_moves_no_line(text):
    mended = mending.mend(mending.Unpacked.of(text.encode(), "fuzz.mlir"))
    assert mended.text.count("\n") == text.count("\n")
