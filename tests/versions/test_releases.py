"""`bisect --releases`, with the real installers and a folder of small wheels as their index."""

import importlib.metadata
import zipfile
from pathlib import Path

import pytest
import torch

import mlirinspect
from mlirinspect import InputError
from mlirinspect.process import Limits
from mlirinspect.sources import resolve
from mlirinspect.sources.imported_once import ImportedOnce
from mlirinspect.toolchain.iree.installation import Installation
from mlirinspect.toolchain.opt.program import torch_mlir_folder
from mlirinspect.toolchain.other_versions.installers import Pip, Uv
from tests.support import cli, need_program
from tests.versions.support import PASSES, Listening, model, opt_script, story
from tests.workarounds.support import Calling

OPT = "torch_mlir/_mlir_libs/torch-mlir-opt"
REAL_BINDINGS = f"""__path__ = [{str(torch_mlir_folder() / "_mlir_libs")!r}]
__file__ = __path__[0] + "/__init__.py"
exec(open(__file__).read())
"""
BROKEN_CSE = """from ._mlir_libs._mlir.passmanager import PassManager as Real

class PassManager:
    def parse(text, *rest):
        return Real.parse(text.replace("cse", "torch-finalizing-backend-type-conversion"), *rest)
"""
TAKES_SINH_FOR = """#!/bin/sh
[ -f "$1" ] || exec "{real}" "$@"
input=$1 && shift
LC_ALL=C sed s/aten.sinh/aten.{op}/g "$input" | "{real}" - "$@"
"""


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    (folder := tmp_path / "wheels").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    Path("uv.toml").write_text(f"no-index = true\nfind-links = ['{folder}']\nno-cache = true")


def wheel(package, version, files):
    stem = f"{package.replace('-', '_')}-{version}"
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files = files | {f"{stem}.dist-info/{name}": text for name, text in about.items()}
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in [*files, record])
    with zipfile.ZipFile(file := Path("wheels", f"{stem}-py3-none-any.whl"), "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return file


def test_a_fix_is_found_past_a_release_that_does_not_install(cache):
    for version, broken in {
        "1": ["tanh"],
        "2": ["tanh"],
        "4": ["tanh"],
        "10": [],
        "11": [],
    }.items():
        wheel("torch-mlir", version, {OPT: opt_script(*broken)})
    wheel("torch-mlir", "3", {}).write_text("not a zip file")
    installed = importlib.metadata.version("torch-mlir")
    done = cli(
        "bisect",
        model(),
        "--pass-pipeline",
        PASSES,
        "--releases",
        "..10",
        "-o",
        "r",
        "--no-reasons",
    )
    assert done.returncode == 0
    assert done.stderr.startswith("note: torch-mlir has 5 releases from 1 to 10. pip will download")
    assert "note: 3: skipped, as torch-mlir does not install" in done.stderr
    assert done.stdout.startswith("The verdict changes from torch-mlir 4 to torch-mlir 10.")
    assert "first differ at step 2 (custom: convert-torch-to-tosa)" in done.stdout
    assert "next: mlirinspect diff r r/versions/10" in done.stdout
    assert importlib.metadata.version("torch-mlir") == installed
    assert not list(cache.glob("bisections/*"))

    # What is in the cache needs no index, and an earlier result makes way.
    Path("wheels").rename("gone")
    again = mlirinspect.bisect(
        model(), pass_pipeline=PASSES, releases="1..2", output="r", force=True
    )
    assert again.versions.after is None
    assert sorted(each.name for each in Path("r/versions").iterdir()) == ["1", "comparison.html"]


def test_a_release_runs_in_its_own_bindings_and_the_model_is_exported_once():
    bindings = {"torch_mlir/_mlir_libs/__init__.py": REAL_BINDINGS}
    wheel("torch-mlir", "1", bindings)
    wheel("torch-mlir", "2", bindings | {"torch_mlir/passmanager.py": BROKEN_CSE})
    wheel("torch-mlir", "3", {})
    passes = "builtin.module(func.func(cse))"
    square, progress = Calling(torch.square), Listening()
    found = mlirinspect.bisect(
        square, torch.ones(2), pass_pipeline=passes, releases="1..3", progress=progress
    )
    assert story(found.versions) == [
        ("3", "source", "skipped"),
        ("2", "source", "fails"),
        ("1", "source", "passes"),
    ]
    assert found.run.manifest.versions["torch-mlir"] == "2"
    assert sum("exporting" in each for each in progress.said) == 1


def test_with_a_run_of_check_the_values_decide():
    real = Installation.of_packages()
    runtime = real.run_module
    for version, op in {"1": "sinh", "2": "sinh", "3": "cosh"}.items():
        script = TAKES_SINH_FOR.format(op=op, real=real.compiler.path)
        wheel("iree-base-compiler", version, {"iree/compiler/_mlir_libs/iree-compile": script})
        script = f'#!/bin/sh\nexec "{runtime}" "$@"\n'
        wheel("iree-base-runtime", version, {"iree/_runtime_libs/iree-run-module": script})
    sinh = Calling(lambda x: x.sinh() + 1), torch.ones(2)
    checked = mlirinspect.check(*sinh, pipeline="iree", example_only=True)
    assert checked.status == "lowered"
    found = mlirinspect.bisect(checked, releases="1..3")
    assert (found.versions.before, found.versions.after) == ("2", "3")
    assert (found.run.failure.kind, found.run.blockers[0].op) == ("mismatch", "torch.aten.sinh")
    assert ("2", "repro", "passes") in story(found.versions)


def test_a_fixed_run_of_ir_keeps_its_original_for_each_release(tmp_path):
    run = mlirinspect.lower(model(), to="torch")
    run.original_file.write_bytes(run.source_file.read_bytes())
    (folder := tmp_path / "import").mkdir()
    once = ImportedOnce(resolve(run, None, {}), folder, Limits(), Listening())
    assert (once.original, once.earlier.path) == (run.original_file, run.path)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_each_installer_lists_and_installs(installer):
    chosen = Pip() if installer == "pip" else Uv(need_program("uv"))
    for version in ("1.0", "1.1rc1", "1.1", "2"):
        wheel("torch-mlir", version, {OPT: version})
    assert chosen.releases("torch-mlir", None, prereleases=False) == ["2", "1.1", "1.0"]
    assert chosen.releases("torch-mlir", None, prereleases=True) == ["2", "1.1", "1.1rc1", "1.0"]
    chosen.install(["torch-mlir==1.1"], Path("there"))
    assert Path("there", OPT).read_text() == "1.1"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"releases": "1"}, "cannot read --releases"),
        ({"releases": "1...2"}, "cannot read --releases"),
        ({"releases": "--pre..main"}, "use --commits"),
        ({"releases": "1..2"}, "(?s)finds 1 release .*It finds 1, 5"),
        ({"releases": "1..5", "opt": "torch-mlir-opt"}, "takes no --opt"),
        ({"releases": "1..5", "op": "aten.tanh"}, "exclude each other"),
        ({"build": "make"}, "only with --commits"),
        ({"check": True}, "only with --releases"),
    ],
)
def test_bad_input_is_refused_before_anything_is_installed(options, said, cache):
    wheel("torch-mlir", "1", {})
    wheel("torch-mlir", "5", {})
    with pytest.raises(InputError, match=said):
        mlirinspect.bisect(model(), **options)
    assert not cache.exists()
