import json
import os
import subprocess
from pathlib import Path

import pytest

import mlirinspect
from mlirinspect.api.comparing import compare_runs
from mlirinspect.cli.common.app import app
from tests.support import CASES, MLIRINSPECT, cli

FINALIZING = "torch-finalizing-backend-type-conversion"
OLD = """#loc1 = loc("model.py":1:1)
func.func @f(%a: !no.such<type>, %b: !no.such<type>) {
  %0 = no.such_op %a, %b {note = "\x1b[2J[bold]"} loc(#loc1)
  no.end %0
}
"""


@pytest.fixture
def files():
    Path("old.mlir").write_text(OLD)
    Path("renamed.mlir").write_text(OLD.replace("%0", "%sum"))
    Path("new.mlir").write_text(OLD.replace("%0", "%sum").replace("%a, %b {", "%a, %a {"))


def test_files_that_no_compiler_could_parse(files):
    same = cli("diff", "old.mlir", "-", stdin=Path("renamed.mlir").read_text())
    assert (same.returncode, same.stdout.splitlines()[-1]) == (0, "no change")
    done = cli("diff", "old.mlir", "new.mlir", "-U0")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "--- old.mlir",
        "+++ new.mlir",
        "ops: 1 changed",
        "  1 x no.such_op rewired",
        "@@ -3,1 +3,1 @@",
        r'-  %0 = no.such_op %a, %b {note = "\x1b[2J[bold]"}',
        "?                      ^^",
        r'+  %sum = no.such_op %a, %a {note = "\x1b[2J[bold]"}',
        "?                        ^^",
    ]


def test_show_prints_a_file_as_it_prints_a_step():
    Path("pasted.mlir").write_text(f"```mlir\n{OLD}```\n")
    done = cli("show", "pasted.mlir")
    assert done.stdout.strip() == OLD.partition("\n")[2].replace(" loc(#loc1)", "").strip()
    assert "Markdown fence" in done.stderr


def test_side_by_side_wraps_and_marks_in_colour(files):
    plain = cli("diff", "old.mlir", "new.mlir", "-y", "-W", 61, "-U0").stdout.splitlines()[5:]
    assert {line.index("|") for line in plain} == {30}
    assert r"\x1b[2J[bold]" in "".join(line[3:29] for line in plain if "^" not in line)
    painted = cli("diff", "old.mlir", "new.mlir", "-y", "--color", "always").stdout
    assert "\x1b[7;31m%b\x1b[0m" in painted
    assert "\x1b[7;32m%a\x1b[0m" in painted


def test_json_has_the_lines_and_the_words(files):
    (change,) = json.loads(cli("diff", "old.mlir", "new.mlir", "--json").stdout)["changes"]
    after = change["after"]
    ((start, end),) = after["words"]
    assert (change["change"], after["line"], after["op"]) == ("changed", 3, "no.such_op")
    assert after["text"][start:end] == "%a"


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_colour_through_the_pager(files):
    ours, theirs = os.openpty()
    command = [*MLIRINSPECT, "diff", "old.mlir", "new.mlir"]
    env = {**os.environ, "PAGER": "cat > paged", "TERM": "xterm", "NO_COLOR": ""}
    try:
        assert subprocess.run(command, stdout=theirs, env=env).returncode == 1
    finally:
        os.close(ours)
        os.close(theirs)
    assert "\x1b[7;31m%b" in Path("paged").read_text()


def test_a_pass_is_compared_with_the_step_before_and_a_stage_with_the_stage_before(mlp_run):
    def sides(*steps):
        found = json.loads(cli("diff", mlp_run.path, *steps, "--stat", "--json").stdout)
        return found["before"]["index"], found["after"]["index"]

    index = mlp_run.step(FINALIZING).index
    assert sides(FINALIZING) == (index - 1, index)
    assert sides("tosa") == (mlp_run.step("torch-backend").index, mlp_run.step("tosa").index)
    assert sides(9, 2) == (9, 2)


def test_a_run_alone_lists_what_each_pass_did(mlp_run):
    done = cli("diff", mlp_run.path, "--stat")
    assert done.returncode == 1
    assert "  2 x aten.tanh -> tosa.tanh" in done.stdout.splitlines()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["RUN", 0], "no step comes before it"),
        (["RUN", 1, 2, 3], "cannot compare 3 steps"),
        (["RUN", "runs/none"], "runs/none does not exist"),
        (["RUN", 1, "--html", "page.html"], "--html needs two runs"),
        (["old.mlir"], "exactly one other"),
        (["none.mlir", "old.mlir"], "cannot read none.mlir"),
        (["old.mlir", "BYTECODE"], "neither MLIR text"),
    ],
)
def test_bad_input(mlp_run, files, arguments, said):
    known = {"RUN": mlp_run.path, "BYTECODE": mlp_run.source_file}
    with pytest.raises(mlirinspect.InputError, match=said):
        app(["diff", *(str(known.get(each, each)) for each in arguments)])


@pytest.fixture(scope="module")
def roll(tmp_path_factory):
    """One source: TOSA cannot lower it, and linalg can."""
    ways = {
        "tosa": {"to": "tosa"},
        "linalg": {"pipeline": "linalg", "to": "linalg"},
        "short": {"to": "torch-backend"},
    }
    return {
        name: mlirinspect.lower(
            CASES / "tosa_roll.mlir", output=tmp_path_factory.mktemp(name), **way
        )
        for name, way in ways.items()
    }


def test_blockers_are_fixed_new_remaining_or_not_reached(roll):
    blockers = roll["tosa"].blockers
    assert blockers
    assert compare_runs(roll["tosa"], roll["linalg"]).fixed == blockers
    assert compare_runs(roll["linalg"], roll["tosa"]).new == blockers
    itself = compare_runs(roll["tosa"], roll["tosa"].path)
    assert (bool(itself), itself.remaining, itself.parting) == (False, blockers, None)
    stopped = compare_runs(roll["tosa"], roll["short"])
    assert (stopped.fixed, stopped.unreached) == ((), blockers)


def test_a_blocker_that_was_not_searched_for_is_not_fixed(roll):
    hasty = compare_runs(roll["tosa"], mlirinspect.lower(roll["tosa"], diagnose=False))
    assert (hasty.fixed, hasty.unreached) == ((), roll["tosa"].blockers)


def test_two_runs_part_at_the_first_pass_that_makes_a_difference(mlp_run):
    before = mlirinspect.lower(mlp_run, to="tosa", output="before")
    after = mlirinspect.lower(
        mlp_run, to="tosa", output="after", skip=["tosa-layerwise-constant-fold"]
    )
    comparison = compare_runs(before, after)
    assert comparison.parting.before.pass_name == "tosa-layerwise-constant-fold"
    assert comparison.parting.after is None
    assert comparison.pairs[-1].before.index == comparison.pairs[-1].after.index + 1


def test_the_command_compares_two_runs(roll):
    paths = roll["tosa"].path, roll["linalg"].path
    done = cli("diff", *paths, "--html", "page.html")
    assert done.returncode == 1
    assert "fixed: torch.aten.slice.Tensor in convert-torch-to-tosa" in done.stdout
    assert "The runs first differ at step" in done.stdout
    assert "torch.aten.slice.Tensor" in Path("page.html").read_text()
    found = json.loads(cli("diff", *paths, "--json").stdout)
    assert found["blockers"]["fixed"][0]["op"] == "torch.aten.slice.Tensor"
    assert found["parting"] == next(step for step in found["steps"] if not step["same"])
    assert cli("diff", *paths, "torch-backend").returncode == 0
