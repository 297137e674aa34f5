"""A command adds to a run, and never loses what is there."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlirinspect
from mlirinspect import InputError, Run
from mlirinspect.api.lowering import lower_unstored
from mlirinspect.api.planning.plan import Plan
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import bundled_opt
from tests.programs import saved
from tests.run.weights import leaks, marked_program
from tests.support import CASES, EXAMPLES, cli


class InterruptAt(mlirinspect.Progress):
    """Ctrl-C at a status line: the one with these words, or the one of this number."""

    def __init__(self, when):
        self._when, self._seen = when, 0

    def status(self, message, done=0, total=0):
        self._seen += 1
        if self._when in (self._seen, message.split()[0]):
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def diagnosed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnosed")
    return mlirinspect.lower(saved(marked_program(), folder / "marked.mlir"), output=folder / "run")


@pytest.fixture
def run(diagnosed):
    return Run(shutil.copytree(diagnosed.path, "run"))


def contents(folder):
    return {each: each.read_bytes() for each in Path(folder).rglob("*") if each.is_file()}


def test_later_commands_keep_repros_and_the_users_files(run):
    (run.path / "repros/notes.txt").write_text("mine")
    before = contents("run/repros")
    mlirinspect.reduce(run, budget=1e-3)
    mlirinspect.bisect(run)
    with pytest.raises(KeyboardInterrupt):
        mlirinspect.reduce(run, progress=InterruptAt("explaining"))
    assert mlirinspect.pin(run).blockers == run.blockers
    assert contents("run/repros") == before


def test_an_edited_repro_is_kept_beside_the_new_one(run):
    repro = run.path / run.blockers[0].repro
    original = repro.read_text()
    repro.write_text("// my edit")
    mlirinspect.reduce(run)
    assert (repro.read_text(), repro.with_stem("repro.yours").read_text()) == (
        original,
        "// my edit",
    )


def test_pin_keeps_a_passed_check():
    run = mlirinspect.check(EXAMPLES / "mlp.py")
    assert mlirinspect.pin(run).check == run.check is not None
    assert leaks(run.path) == []


def test_force_removes_only_what_the_run_wrote(run):
    source = shutil.copy(EXAMPLES / "view_inferred.mlir", "run/edited.mlir")
    Path("run/repros/notes.txt").write_text("mine")
    again = mlirinspect.lower(source, to="tosa", output="run", force=True)
    assert (again.status, again.blockers) == ("lowered", ())
    assert Path(source).exists()
    assert list(contents("run/repros")) == [Path("run/repros/notes.txt")]
    assert {each.name for each in Path("run/snapshots").iterdir()} == {
        s.snapshot for s in again.steps
    }


def test_force_keeps_the_repro_that_it_lowers(run):
    repro = run.path / run.blockers[1].repro
    text = repro.read_text()
    mlirinspect.lower(repro, output="run", force=True)
    assert repro.read_text() == text


def test_a_failed_import_replaces_no_run(run):
    before = contents("run")
    failed = mlirinspect.lower(CASES / "import_data_dependent_if.py", output="run", force=True)
    assert (failed.path, failed.failure.kind) == (Path("run-2"), "import")
    assert contents("run") == before


def test_a_second_writer_is_refused(run):
    with RunStore.open(run):
        for command in (
            ("pin", "run"),
            ("report", "run"),
            ("lower", "run", "-o", "run", "--force"),
        ):
            done = cli(*command)
            assert (done.returncode, "another command is writing" in done.stderr) == (2, True)
        assert cli("show", "run").returncode == 0


@pytest.mark.parametrize("phase", ["pinning", "reducing", "explaining"])
def test_pin_takes_up_an_interrupted_diagnosis(phase):
    with pytest.raises(KeyboardInterrupt):
        mlirinspect.lower(saved(marked_program()), output="run", progress=InterruptAt(phase))
    assert not Run("run").findings.has_every_blocker
    run = mlirinspect.pin("run")
    assert (run.path, run.findings.untried) == (Path("run"), ())
    assert [each.confirmed for each in run.blockers] == [True, True]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9] + b"\1" + data[-8:]])
@pytest.mark.parametrize("verb", [mlirinspect.lower, mlirinspect.pin])
def test_a_damaged_source_is_refused(run, verb, damage):
    run.source_file.write_bytes(damage(run.source_file.read_bytes()))
    with pytest.raises(InputError, match="has changed since it was imported"):
        verb(run)


def test_findings_of_another_build_are_not_reused():
    program = Path("my-opt")
    program.write_text(f'#!/bin/sh\nexec "{bundled_opt()}" "$@"\n')
    program.chmod(0o755)
    options = {"opt": program.resolve(), "to": "torch-backend"}
    run = mlirinspect.pin(saved(marked_program()), **options)
    assert run.findings.compilers == {"blockers": run.manifest.compiler}
    assert mlirinspect.pin(run, **options).path == run.path
    os.utime(program, (1, 1))
    again = mlirinspect.pin(run, **options)
    assert again.path != run.path
    assert again.findings.compilers != run.findings.compilers


KILLED_AT_A_RENAME = """
import os, sys, mlirinspect
left = int(sys.argv[2])
def die(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and ".partial" not in str(arguments[0]):
        if not (left := left - 1):
            os._exit(9)
sys.addaudithook(die)
mlirinspect.lower(sys.argv[1], to="torch", output="run", force=True)
"""


@pytest.mark.parametrize("moment", [1, 3, 12, 16])
def test_a_run_that_is_killed_while_it_is_replaced_is_the_old_one_or_the_new(run, moment):
    command = [
        sys.executable,
        "-c",
        KILLED_AT_A_RENAME,
        EXAMPLES / "view_inferred.mlir",
        str(moment),
    ]
    assert subprocess.run(command).returncode == 9
    for _ in ("as it was left", "once a writer has tidied up"):
        now = Run("run")
        assert len(now.blockers) == {"marked": 2, "view_inferred": 0}[now.name]
        assert all(step.ir for step in now.steps)
        mlirinspect.write_report("run")
    assert [each.name for each in Path("run").glob(".*") if each.is_dir()] == []


def test_a_model_can_be_lowered_without_a_run(toolchain):
    with lower_unstored(Plan.of(EXAMPLES / "slice_negative.mlir", None, {}), toolchain) as lowering:
        assert lowering.failure.kind == "legalize"
    assert (list(Path().iterdir()), lowering.source_file.exists()) == ([], False)


COMMANDS = {
    "pin": mlirinspect.pin,
    "bisect": mlirinspect.bisect,
    "reduce in no time": lambda run, **options: mlirinspect.reduce(run, budget=1e-3, **options),
    "lower again": lambda run, **options: mlirinspect.lower(run, output=run, force=True, **options),
    "report": lambda run, **_: mlirinspect.write_report(run),
}


@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(st.sampled_from(sorted(COMMANDS)), st.integers(0, 22)), min_size=2, max_size=4
    )
)
def test_no_sequence_of_commands_loses_or_leaks_anything(diagnosed, commands):
    folder = Path(shutil.copytree(diagnosed.path, Path(tempfile.mkdtemp(dir="."), "run")))
    foreign = [
        folder / "mine.txt",
        folder / "repros/mine.txt",
        (folder / diagnosed.blockers[0].repro).with_name("a"),
    ]
    for file in foreign:
        file.write_text("mine")
    for name, moment in commands:
        before = Run(folder).loaded()
        finished = {each.op: each.files for each in before.blockers if each.confirmed}
        with contextlib.suppress(KeyboardInterrupt):
            # A run that was cut short is lowered again, into a folder of its own.
            COMMANDS[name](folder, progress=InterruptAt(moment), jobs=1)
        run = Run(folder)
        assert all(step.ir for step in run.steps)
        assert all(run.read(file.path) for each in run.blockers for file in each.files)
        if name != "lower again":
            now = {each.op: {file.role for file in each.files} for each in run.blockers}
            assert all({file.role for file in files} <= now[op] for op, files in finished.items())
        assert [file.read_text() for file in foreign] == ["mine"] * 3
        assert leaks(folder) == []
