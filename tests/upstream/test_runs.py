"""A checkout, as the real compiler's blockers meet it in a run, its views and a sweep."""

import json
from pathlib import Path

import pytest

import mlirinspect
from tests.support import CASES, cli
from tests.upstream.support import CHECKOUT, committed_copy, marked

ROLL = CASES / "tosa_roll.mlir"
LINE = marked("slice-static")


def issue_of(run):
    return run.path / next(each.path for each in run.blockers[0].files if each.role == "issue")


def test_every_view_has_the_line_its_permalink_and_the_mismatch():
    root, commit = committed_copy()
    url = f"https://github.com/llvm/torch-mlir/blob/{commit}/{LINE.replace(':', '#L')}"
    done = cli("lower", ROLL, "-o", "run", env={"MLIRINSPECT_TORCH_MLIR": str(root)})
    run = mlirinspect.Run("run")
    terminal, issue, report = done.stdout, issue_of(run).read_text(), run.report.read_text()
    assert f"C++ = {LINE}" in terminal and f"permalink = {url}" in terminal
    assert f"[{LINE}]({url})" in issue
    assert f'<a href="{url}"' in report
    for text in (terminal, issue, report):
        assert "does not match the compiler: it is of 2020-01-02" in text
        assert "Trimmed_basic" in text and "Rolled_basic" in text
    assert str(root) not in issue + report
    [reason] = json.loads(cli("show", "run", "--json").stdout)["blockers"][0]["reasons"]
    assert (f"{reason['file']}:{reason['line']}", reason["url"]) == (LINE, url)


def test_lines_are_added_to_a_run_and_later_commands_keep_them():
    run = mlirinspect.lower(ROLL)
    assert run.blockers[0].upstream is None
    pinned = mlirinspect.pin(run.path, torch_mlir=CHECKOUT)
    assert pinned.path == run.path
    assert LINE in issue_of(pinned).read_text()

    reduced = mlirinspect.reduce(run.path)
    assert str(reduced.blockers[0].reasons[0].cpp_line) == LINE
    assert LINE in issue_of(reduced).read_text()

    issue_of(reduced).write_text("my own words")
    assert issue_of(mlirinspect.pin(run.path, torch_mlir=CHECKOUT)).read_text() == "my own words"


def test_a_sweep_gets_its_lines_without_lowering_again():
    first = mlirinspect.sweep(ROLL, to="tosa", output="sweep")
    assert first.blockers[0].cpp_lines == ()
    again = []
    second = mlirinspect.sweep(
        ROLL, to="tosa", output="sweep", torch_mlir=CHECKOUT, on_result=again.append
    )
    assert (again, second.blockers[0].cpp_lines) == ([], (LINE,))
    assert LINE in second.index.read_text()
    assert "Nothing shows that the compiler was built from" in second.index.read_text()


@pytest.mark.parametrize(
    ("path", "why"), [(".", "has no lib/Conversion"), ("no", "does not exist")]
)
def test_a_folder_that_is_no_checkout_is_refused_before_any_work(path, why):
    with pytest.raises(mlirinspect.InputError, match=why):
        mlirinspect.lower(ROLL, torch_mlir=path, output="run")
    assert not Path("run").exists()
