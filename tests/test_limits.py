"""Files past a stated limit are refused as bad input, and those within it are read."""

import bz2
import gzip
import io
import lzma
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zstandard

import mlirinspect
from mlirinspect.records import file_limits
from mlirinspect.records.pipeline import load_pipeline
from mlirinspect.records.settings import read_toml
from mlirinspect.reference.npz import read_arrays
from mlirinspect.sources import resolve
from mlirinspect.sources.dump_log import reader
from tests.programs import F32, function, saved, unary
from tests.support import MLIRINSPECT, ROOT, need_program

TANH = function([unary("y", "tanh", "x")], {"y": F32})
DUMP = "// -----// IR Dump After CSE (cse) //----- //\nmodule {\n  func.func private @f()\n}\n\n"


def sparse(name, size):
    Path(name).parent.mkdir(exist_ok=True)
    with Path(name).open("wb") as file:
        file.truncate(size)
    return Path(name)


@pytest.fixture
def small_allowance(monkeypatch):
    monkeypatch.setattr(file_limits, "FREELY_UNPACKED_BYTES", 1 << 20)


@pytest.mark.parametrize("start", ["", DUMP * 2], ids=["ir", "log"])
def test_gigabytes_on_one_line_are_refused_under_a_cap_on_memory(start):
    Path("big.gz").write_bytes(gzip.compress(start.encode()) + gzip.compress(b" " * 2**24) * 4000)
    capped = [need_program("prlimit"), f"--data={2 << 30}", *MLIRINSPECT, "lower", "big.gz"]
    done = subprocess.run(capped, capture_output=True, text=True)
    assert (done.returncode, "unpacks to more than 512 MB" in done.stderr) == (2, True)


def test_a_large_file_that_packs_as_weights_do_is_read(small_allowance):
    weights = np.random.default_rng(0).bytes(1 << 20).hex()
    Path("m.mlir.gz").write_bytes(gzip.compress(f"{TANH}// {weights}".encode(), 1))
    assert resolve("m.mlir.gz", None, {}).text.endswith(weights)


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, zstandard.compress])
def test_another_packer_is_named(pack):
    Path("packed").write_bytes(pack(TANH.encode()))
    with pytest.raises(mlirinspect.InputError, match="only gzip is read"):
        resolve("packed", None, {})


def test_an_archive_that_unpacks_to_far_more_is_refused(small_allowance):
    np.savez_compressed("zeros.npz", x=np.zeros(1 << 20))
    shutil.copy("zeros.npz", "zeros.pt2")
    for read in (lambda: read_arrays("zeros.npz"), lambda: resolve("zeros.pt2", None, {})):
        with pytest.raises(mlirinspect.InputError, match="more than 100 times its size"):
            read()
    np.savez("plain.npz", x=np.zeros(1 << 20))
    assert read_arrays("plain.npz")["x"].shape == (1 << 20,)


def test_an_array_that_only_claims_to_be_huge_is_refused():
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (1 << 50,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile("claim.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(mlirinspect.InputError, match="too large"):
        read_arrays("claim.npz")


@pytest.mark.parametrize(
    ("name", "source"), [("m.py", "m.py"), ("m.onnx", "m.onnx"), ("m/config.json", "m")]
)
def test_a_huge_model_file_is_refused_unread(name, source):
    sparse(name, 40 << 30)
    with pytest.raises(mlirinspect.InputError, match="has more than"):
        mlirinspect.lower(source)


def test_a_log_has_a_limit_of_dumps(monkeypatch):
    monkeypatch.setattr(reader, "MAX_DUMPS", 3)
    resolve(saved(DUMP * 3), None, {})
    with pytest.raises(mlirinspect.InputError, match="more than 3 dumps"):
        resolve(saved(DUMP * 4), None, {})


@pytest.mark.parametrize(
    "text",
    ["x = " + "[" * 10**5, "x = " + "{a=" * 10**5, "a." * 10**5 + "a = 1", "[" + "'a'." * 10**5],
    ids=["arrays", "tables", "key", "header"],
)
def test_deep_toml_is_refused(text):
    for use in (lambda file: mlirinspect.sweep([file]), lambda file: load_pipeline(str(file))):
        with pytest.raises(mlirinspect.InputError, match="nests more than 100"):
            use(saved(text, "deep.toml"))


def test_brackets_in_strings_and_comments_are_no_nesting():
    noise = "[{." * 200
    text = f'a = "\\"{noise}"\nb = \'{noise}\'  # {noise}\nc = """\n{noise}"""\n'
    assert read_toml(saved(text, "m.toml"), "It") == {"a": f'"{noise}', "b": noise, "c": noise}


def test_huge_or_endless_toml_is_refused():
    for file in (sparse("huge.toml", 40 << 30), Path("/dev/zero")):
        with pytest.raises(mlirinspect.InputError, match="more than 16 MB"):
            read_toml(file, "It")


def test_includes_cannot_multiply():
    saved("", "40.toml")
    for level in range(40):
        saved(f'[[stage]]\ninclude = "{level + 1}.toml"\n' * 2, f"{level}.toml")
    with pytest.raises(mlirinspect.InputError, match="more than 100 files"):
        load_pipeline("0.toml")


def test_deep_regions_are_lowered_but_not_searched():
    depth = 200
    opening = [f"%r{level} = torch.prim.If %c -> ({F32}) {{" for level in range(depth)]
    closing = [
        f"torch.prim.If.yield %r{level} : {F32} }} else {{ torch.prim.If.yield %x : {F32} }}"
        for level in range(depth, 0, -1)
    ]
    lines = [*opening, unary(f"r{depth}", "erfinv", "x"), *closing]
    source = saved(function(lines, {"r0": F32}, f"%x: {F32}, %c: !torch.bool"))
    run = mlirinspect.lower(source, to="tosa")
    assert run.status == "failed"
    assert "more than 100 regions deep" in run.findings.untried[0]


def test_a_deep_location_keeps_its_innermost_line():
    calls = (f"#l{n + 1} = loc(callsite(#l0 at #l{n}))\n" for n in range(2000))
    located = function([unary("y", "tanh", "x") + " loc(#l2000)"], {"y": F32})
    run = mlirinspect.lower(saved('#l0 = loc("a.py":7:1)\n' + "".join(calls) + located), to="tosa")
    assert [each.position for each in run.origins if "tanh" in each.op] == ["a.py:7"]


def test_a_deep_or_huge_record_of_a_sweep_is_refused():
    saved('{"format": "mlirinspect-sweep", "version": 1, "x": ' + "[" * 10**5, "deep.json")
    for file, words in (("deep.json", "not a sweep"), (sparse("huge.json", 40 << 30), "1,024 MB")):
        with pytest.raises(mlirinspect.InputError, match=words):
            mlirinspect.Sweep(file)


def test_a_stored_run_past_the_limits_is_refused():
    run = shutil.copytree(ROOT / "tests" / "fixtures" / "run-format-1", Path("run"))
    packer = zstandard.ZstdCompressor().compressobj(size=40 << 30)
    start = packer.compress(b" " * 99) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    (run / "origins.json.zst").write_bytes(start)
    sparse("run/steps.jsonl", 40 << 30)
    saved('{"x": ' + "[" * 10**5, "run/findings.json")
    for part, words in (("origins", "1,024 MB"), ("steps", "1,024 MB"), ("findings", "damaged")):
        with pytest.raises(mlirinspect.InputError, match=words):
            getattr(mlirinspect.Run(run), part)
    saved('{"x": ' + "[" * 10**5, "run/run.json")
    with pytest.raises(mlirinspect.InputError, match="not a run"):
        mlirinspect.Run(run)
