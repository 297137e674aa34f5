"""`bisect --commits`, on a small repository whose build copies a script into place."""

import json
import subprocess
from pathlib import Path

import pytest

import mlirinspect
from mlirinspect import InputError, Run
from tests.support import cli, need_program
from tests.versions.support import PASSES, Listening, model, opt_script

BUILD = "sh build.sh"
BUILDS = "mkdir -p out && cp {} out/opt && chmod +x out/opt\n"
BREAKS = "echo 'opt.cpp:1: error: expected a semicolon'; echo 'ninja: build stopped'; exit 1\n"


def git(*arguments, folder="repo"):
    settings = "user.name=A", "user.email=a@example.invalid", "protocol.file.allow=always"
    command = [need_program("git"), *(word for each in settings for word in ("-c", each))]
    done = subprocess.run([*command, "-C", folder, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(files, subject="Change it", folder="repo"):
    if not Path(folder).exists():
        git("init", folder, folder=".")
    for name, text in files.items():
        Path(folder, name).write_text(text)
    git("add", "-A", folder=folder)
    git("commit", "--allow-empty", "-m", subject, folder=folder)
    return git("rev-parse", "HEAD", folder=folder)


def history(*states):
    """Each state has the ops that are broken, or is None for a commit that does not build."""
    return [
        commit(
            {"build.sh": BREAKS}
            if state is None
            else {"build.sh": BUILDS.format("opt.sh"), "opt.sh": opt_script(*state.split())},
            f"Step {number}",
        )
        for number, state in enumerate(states)
    ]


def bisect(commits, source=None, **options):
    asked = {"checkout": "repo", "build": BUILD, "opt": "out/opt", "pass_pipeline": PASSES}
    asked["no_reasons"] = True
    span = f"{commits[0]}..{commits[-1]}"
    return mlirinspect.bisect(source or model(), commits=span, **asked | options)


def test_the_commit_is_found_past_one_that_does_not_build_and_the_checkout_is_spared():
    commits = history("", "", "", None, "", "tanh", "tanh")
    Path("repo/opt.sh").write_text("work in progress")
    state = git("status", "--porcelain", "--branch"), git("worktree", "list")
    flags = "--checkout", "repo", "--build", BUILD, "--opt", Path("repo/out/opt").absolute()
    done = cli(
        "bisect", model(), "--pass-pipeline", PASSES, "--commits", "HEAD~6..", *flags, "--json"
    )
    printed = json.loads(done.stdout)
    found = printed["versions"]
    assert (done.returncode, found["before"], found["after"]) == (0, commits[4], commits[5])
    [skipped] = [each for each in found["tried"] if each["verdict"] == "skipped"]
    assert skipped["version"] == commits[3] and "expected a semicolon" in skipped["detail"]
    on_source = {each["version"] for each in found["tried"] if each["on"] == "source"}
    assert on_source == {commits[0], commits[4], commits[5], commits[6]}
    assert found["parting"]["pass"] == "convert-torch-to-tosa"
    assert [Run(each).status for each in found["runs"]] == ["lowered", "failed"]
    assert printed["blockers"][0]["op"] == "torch.aten.tanh"
    assert "Step 5" in printed["notes"][-1] and Path(found["page"]).is_file()
    assert state == (git("status", "--porcelain", "--branch"), git("worktree", "list"))
    assert Path("repo/opt.sh").read_text() == "work in progress"


def test_the_source_overrules_a_repro_that_shows_a_later_fault():
    commits = history("", "", "exp", "exp", "exp", "tanh", "tanh")
    change = bisect(commits).versions
    assert any(each.on == "repro" and each.verdict == "passes" for each in change.tried)
    assert (change.before, change.after) == (commits[1], commits[2])


def test_an_interrupted_search_goes_on_without_building_a_commit_again():
    commits = history("tanh", "tanh", "tanh", "", None)
    # A notebook holds on to the traceback, and so to all that was open.
    with pytest.raises(KeyboardInterrupt) as _held:
        bisect(commits, output="r", progress=Listening(stop_at=f"building {commits[2][:10]}"))
    found = bisect(commits, output="r", progress=(again := Listening()))
    assert (found.versions.before, found.versions.after) == (commits[2], commits[3])
    assert [each.split()[1] for each in again.said if each.startswith("building")] == [
        commits[2][:10]
    ]
    assert (found.run.path, found.run.status) == (Path("r"), "failed")


def test_commits_between_that_make_no_program_are_named_and_no_stale_one_is_judged():
    commits = [*history("", None), commit({"build.sh": "true"}), *history("tanh")]
    change = bisect(commits[::-1]).versions
    assert (change.before, *change.skipped, change.after) == tuple(commits)


def test_a_commit_that_cannot_read_the_bytecode_of_a_run_gets_its_text():
    refuses = 'case "$*" in *mlirinspect-*/source.mlirbc*) exit 1;; esac\n'
    commits = [*history(""), commit({"opt.sh": opt_script().replace("\n", f"\n{refuses}", 1)})]
    run = mlirinspect.lower(model(), pass_pipeline=PASSES)
    found = bisect(commits, run)
    assert [each.verdict for each in found.versions.tried] == ["passes", "passes"]
    assert (found.versions.after, found.run.origins) == (None, run.origins)


def test_a_submodule_is_built_at_the_commit_that_is_pinned():
    commit({"opt.sh": opt_script()}, folder="llvm")
    commit({"build.sh": BUILDS.format("llvm/opt.sh")})
    git("submodule", "add", str(Path("llvm").absolute()), "llvm")
    good = commit({})
    commit({"opt.sh": opt_script("tanh")}, folder="repo/llvm")
    bump = commit({}, "Bump LLVM")
    change = bisect([good, bump]).versions
    assert (change.before, change.after) == (good, bump)
    assert git("status", "--porcelain") == ""
    assert len(git("worktree", "list", folder="repo/llvm").splitlines()) == 1


def test_bad_input_is_refused():
    commits = history("", "")
    for span, options, said in (
        (commits, {"opt": None}, "needs --opt too"),
        (commits, {"checkout": "."}, "not a git checkout"),
        (commits, {"build": f"make -C {Path('repo').resolve()}/out"}, "whose commit does not"),
        (commits, {"build": "mkae"}, "(?s)no version.*not found"),
        (commits, {"opt": "out/pot"}, "makes no out/pot"),
        (commits, {"pass_pipeline": "builtin.module(cse,no-such)"}, "no-such"),
        (commits, {"output": "repo"}, "is not a run"),
        (["--all", "HEAD"], {}, "has no commit '--all'"),
        (["HEAD", "HEAD"], {}, "are one commit"),
    ):
        with pytest.raises(InputError, match=said):
            bisect(span, **options)
