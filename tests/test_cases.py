"""Failures buried in small models. The expectations in cases.json are model-labelled."""

import json
import subprocess

import pytest

import mlirinspect
from mlirinspect.ir import roles
from mlirinspect.ir.text import count_ops
from mlirinspect.toolchain import bundled_opt
from tests.support import CASES, cli

ALL = json.loads((CASES / "cases.json").read_text())


def cases(*kinds):
    chosen = [case for case in ALL if case["kind"] in kinds]
    return pytest.mark.parametrize("case", chosen, ids=[case["file"] for case in chosen])


@cases("legalize", "verify", "error", "crash", "hang")
def test_the_culprit_is_pinned_and_reduced(case):
    hangs = case["kind"] == "hang"
    run = mlirinspect.lower(
        CASES / case["file"],
        pipeline=case["pipeline"],
        to=case["pipeline"],
        timeout=3 if hangs else 60,
    )
    assert run.failure.kind == ("timeout" if hangs else case["kind"])
    assert run.failure.pass_name == case["pass"]
    blocker = run.blockers[0]
    origin = blocker.origins[0]
    assert origin.op == case["origin"]
    assert origin.op in (CASES / case["file"]).read_text().splitlines()[origin.line - 1]
    assert blocker.confirmed
    assert {file.role for file in blocker.files} >= {"repro", "lit", "issue"}

    repro = run.path / blocker.repro
    ops = count_ops(repro.read_text())
    work = {op: n for op, n in ops.items() if not roles.is_glue(op) and not op.startswith("func.")}
    assert blocker.op in work
    assert sum(work.values()) <= case["min_ops"]
    if not hangs:
        native = subprocess.run([bundled_opt(), "--run-reproducer", repro], capture_output=True)
        assert (native.returncode < 0) == (case["kind"] == "crash")
        assert case.get("message", "Stack dump") in native.stderr.decode()


@cases("bad-input")
def test_invalid_ir_is_refused_with_its_file_line_and_op(case):
    done = cli("lower", CASES / case["file"])
    assert done.returncode == 2
    line = int(done.stderr.partition(f"{case['file']}:")[2].partition(":")[0])
    assert case["origin"] in done.stderr
    assert case["origin"] in (CASES / case["file"]).read_text().splitlines()[line - 1]


@cases("import")
def test_an_import_failure_shows_the_users_line(case):
    run = mlirinspect.lower(CASES / case["file"])
    assert run.failure.kind == "import"
    assert run.failure.frames[0].source.startswith(("hidden = torch.cond(", "if peak > 0.5"))
    assert run.report.is_file()
