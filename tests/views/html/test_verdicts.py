"""The first screen, for each way in which a run can end."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mlirinspect
from mlirinspect import write_report
from mlirinspect.records.failure import headline
from mlirinspect.run import Run
from mlirinspect.views.html import write_comparison
from mlirinspect.views.json.run import run_json
from mlirinspect.views.next_step import next_command, source_as_stored
from mlirinspect.views.workarounds import fix_command
from tests.support import CASES, EXAMPLES, cli, need_program
from tests.views.html.browsing import click, clipboard, everything_in, go, press, settle

TWO_CALLS = """\
import contextlib

import torch
from torch_mlir import fx


class Angle(torch.nn.Module):
    def forward(self, x):
        return torch.asin(x)


for output_type in ("torch", "tosa"):
    with contextlib.suppress(Exception):
        fx.export_and_import(Angle(), torch.rand(4), output_type=output_type)
"""

HALF_FIXABLE = """\
import torch


class Special(torch.nn.Module):
    def forward(self, x):
        angle = torch.asin(x)
        return torch.special.airy_ai(angle)


def build():
    return Special(), (torch.rand(4),)
"""


@pytest.mark.parametrize("scripts", [True, False])
def test_the_first_screen_has_each_blockers_line_and_then_the_next_command(
    visit, failed_run, scripts
):
    page = visit(failed_run.report, scripts=scripts)
    expect(page.locator("h1")).to_have_text("shifty fails in convert-torch-to-tosa")
    expect(page.locator(".stage.failed .name")).to_have_text("tosa")
    expect(page.locator(".stage.unreached .name")).to_have_text(["linalg", "llvm"])
    blockers = page.locator(".blocker")
    expect(blockers.locator("h3")).to_have_text([each.op for each in failed_run.blockers])
    expect(blockers.locator(".where")).to_contain_text(
        ["torch.roll(torch.tanh(x), 1, 1)", "-counts"]
    )
    roll = failed_run.blockers[0]
    expect(blockers.locator(".reason").first).to_contain_text(str(roll.reasons[0]))
    expect(blockers.locator(".briefly").first).to_contain_text(roll.made_by[-1])
    expect(blockers.locator(".reason").last).to_contain_text("are cast incompatible")
    for answer in page.locator("h1, .reason, .where, .briefly, #next").all():
        expect(answer).to_be_in_viewport(ratio=1)

    culprit, negate = blockers.all()
    culprit.locator("> summary").click()
    expect(culprit.locator(".message")).to_contain_text("failed to legalize")
    expect(culprit.locator("[aria-current]")).to_contain_text("torch.roll(torch.tanh(x), 1, 1)")
    expect(culprit.locator(".cause .layer")).to_have_text("first")
    expect(page.locator("#next")).to_be_in_viewport(ratio=1)
    negate.locator("> summary").click()
    expect(negate.locator("dd").get_by_text("fails with si64")).to_be_visible()
    expect(negate.locator("dd").get_by_text("linalg lowers it")).to_be_visible()


def test_the_next_command_is_the_terminals_and_names_the_run_where_it_lies_now(
    visit, failed_run, tmp_path
):
    moved = Run(shutil.copytree(failed_run.path, tmp_path / "Ada's 100% a+b" / "run"))
    page = visit(moved.report)
    buttons = page.locator("#next button").all()
    for button, arguments in zip(
        buttons, (next_command(moved), fix_command(moved, source_as_stored(moved))), strict=True
    ):
        button.click()
        expect(button).to_have_text("Copied")
        assert shlex.split(clipboard(page)) == ["mlirinspect", *arguments]


def test_a_root_cause_comes_before_the_blockers_that_it_explains(visit, dynamic_run):
    page, (cause,) = visit(dynamic_run.report), run_json(dynamic_run)["root_causes"]
    shown = page.locator("#root-causes")
    expect(shown.locator("h2")).to_have_text(f"{len(cause['blockers'])} blockers, 1 cause")
    expect(shown.locator("li")).to_have_text(cause["description"])
    assert shown.bounding_box()["y"] < page.locator("#blockers").bounding_box()["y"]


def test_a_cause_of_only_some_blockers_leads_to_them(visit, failed_run):
    page, (cause,) = visit(failed_run.report), run_json(failed_run)["root_causes"]
    (index,) = cause["blockers"]
    click(page.locator("#root-causes a"))
    expect(page.locator(".blocker[open] h3")).to_have_text(failed_run.blockers[index].title)


def test_a_recorded_call_names_its_line_whether_it_failed_or_not(visit):
    Path("script.py").write_text(TWO_CALLS)
    runs = json.loads(cli("record", "--json", "script.py").stdout)["runs"]
    lowered, failed = (Run(each["run"]) for each in runs)
    page = visit(failed.report)
    expect(page.locator("#recorded")).to_contain_text("script.py:14")
    expect(page.locator(".where")).to_contain_text("script.py:9")
    expect(page.locator("#next pre").last).to_have_text(f"mlirinspect fix {failed.path.resolve()}")
    page = visit(write_report(lowered))
    expect(page.locator("h1")).to_contain_text("lowers to torch-backend")
    expect(page.locator(".notice").last).to_contain_text("--all")
    expect(page.locator(".stage")).to_have_count(0)


def test_the_next_command_keeps_to_the_users_own_compiler(visit):
    run = mlirinspect.lower(CASES / "tosa_roll.mlir", opt=need_program("torch-mlir-opt"), to="tosa")
    expect(visit(run.report).locator("#next pre")).to_contain_text(["--opt torch-mlir-opt"])


def test_a_fix_shows_each_workaround_what_was_tried_in_vain_and_the_script(visit):
    Path("special.py").write_text(HALF_FIXABLE)
    run = mlirinspect.fix("special.py")
    (workaround,), (unfixed,), page = run.fix.workarounds, run.fix.unfixed, visit(run.report)
    done, left = page.locator("#workarounds summary").first, page.locator("#unfixed summary").first
    expect(done.locator(".where")).to_contain_text("special.py:6 angle = torch.asin(x)")
    expect(done.locator(".briefly")).to_contain_text(
        [
            "no pattern for this op",
            f"{workaround.after.ops} ops for 1",
            f"off by up to {workaround.max_abs_error:.2g}",
        ]
    )
    expect(left.locator(".where")).to_contain_text("special.py:7")
    expect(left.locator(".briefly")).to_contain_text(unfixed.tried[0].proposal.replace("`", ""))
    answers = [page.locator(".blocker summary").first, done, left]
    for answer in answers:
        expect(answer).to_be_in_viewport(ratio=1)
    tops = [answer.bounding_box()["y"] for answer in answers]
    assert tops == sorted(tops)

    click(done)
    click(page.locator("#workarounds").get_by_text("Trace this line"))
    expect(page.locator(".stage-pane output").first).to_contain_text("torch.aten.atan")
    press(page, "1")
    script = page.locator(".repro", has_text="applies the workarounds")
    script.get_by_role("button", name="Copy").click()
    expect(script.get_by_role("button")).to_have_text("Copied")
    assert clipboard(page) == (run.path / run.fix.script).read_text()
    assert "angle = torch.asin" not in everything_in(write_report(run, no_source=True))


def test_a_crash_shows_the_error_that_came_before_it(visit):
    run = mlirinspect.lower(EXAMPLES / "int8_matmul.mlir", pipeline="linalg")
    error = headline(run.failure.error_before)
    assert run.failure.signal and error
    page = visit(run.report)
    expect(page.locator(".message")).to_contain_text([error, run.failure.signal])
    expect(page.locator(".message").first).to_be_in_viewport()
    expect(page.locator(".repro", has_text="issue.md").locator("pre")).to_contain_text(error)


def test_a_repro_can_be_copied_and_downloaded(visit, failed_run):
    stored = (failed_run.path / failed_run.blockers[-1].repro).read_text()
    place = f"#overview?blocker={len(failed_run.blockers)}"
    page = visit(failed_run.report, place)
    repro = page.locator(".blocker[open] .repro").first
    repro.get_by_role("button", name="Copy").click()
    expect(repro.get_by_role("button")).to_have_text("Copied")
    assert clipboard(page) == stored
    with page.expect_download() as started:
        repro.get_by_label("Download repro.mlir").click()
    assert started.value.path().read_text() == stored


def test_the_drawing_shows_the_culprits_neighbours_and_leads_to_them(visit, failed_run):
    page = visit(failed_run.report, "#overview?blocker=1")
    drawing = page.locator("#culprit .neighbourhood")
    expect(drawing.locator(".culprit .name")).to_have_text("aten.slice.Tensor")
    drawing.locator("a", has_text="aten.tanh").click()
    expect(page.locator(".cursor")).to_contain_text("torch.aten.tanh")


def test_a_diagnostic_shows_under_its_op(visit, failed_run):
    page = visit(failed_run.report, "#ir")
    expect(page.locator("#step-title")).to_have_text("convert-torch-to-tosa")
    above = page.locator("#code .row:has(+ .note)")
    expect(above).to_contain_text("torch.aten.slice.Tensor")
    expect(page.locator("#code .note")).to_contain_text("error: failed to legalize")
    expect(page.locator("#code .note")).to_be_in_viewport()


def test_a_crash_says_how_to_debug_it(visit):
    run = mlirinspect.lower(CASES / "crash_pair_fill_then_compare.mlir")
    page = visit(run.report)
    expect(page.locator("h1")).to_contain_text("crashes in torch-decompose-complex-ops")
    expect(page.locator("#culprit")).to_contain_text("SIGSEGV")
    expect(page.locator("#culprit")).to_contain_text(
        re.compile(r"Only with\s+torch.aten.full_like")
    )
    expect(page.locator("figure", has_text="Debug it with gdb").locator("pre")).to_contain_text(
        "gdb"
    )
    press(page, "3")
    expect(page.locator("#code .row:has(+ .note)")).to_contain_text("torch.aten.lt.Scalar")


def test_ops_that_are_left_over_are_not_blamed_on_the_last_pass(visit):
    run = mlirinspect.lower(CASES / "verdicts" / "stablehlo_left_over.mlir")
    page = visit(run.report, "#overview?blocker=1")
    expect(page.locator("h1")).to_contain_text("is not fully lowered by the stage linalg")
    expect(page.locator(".stage.failed p")).to_have_text("ops are left over")
    click(page.locator("#culprit").get_by_text("Show in the IR"))
    expect(page.locator("#step-title")).to_have_text(run.steps[-1].title)
    expect(page.locator(".cursor")).to_contain_text(run.blockers[0].op)
    expect(page.locator(".remark")).to_have_text(re.compile("^The stage ends here"))


def test_a_stage_that_erased_the_program_has_not_lowered_it(visit):
    run = mlirinspect.lower(CASES / "verdicts" / "private_main.mlir")
    page = visit(run.report)
    expect(page.locator(".verdict > header p")).to_contain_text(f"Pass {run.steps[-1].index} of")
    expect(page.locator(".stage.failed .name")).to_have_text(run.failure.stage)
    expect(page.locator(".message")).to_contain_text("erased every function")


def test_an_import_failure_shows_its_cause_its_remedy_and_the_line_of_python(visit):
    run = mlirinspect.lower(CASES / "import_data_dependent_if.py")
    page = visit(run.report)
    expect(page.locator("h1")).to_contain_text("cannot be imported")
    expect(page.locator(".reason")).to_contain_text("depends on a tensor's values")
    for answer in (
        page.locator("dd", has_text="this if depends on"),
        page.locator("dd", has_text=run.failure.remedy),
        page.locator(".where", has_text=run.failure.frames[0].source),
    ):
        expect(answer).to_be_in_viewport(ratio=1)
    expect(page.locator(".excerpt [aria-current]")).to_contain_text(run.failure.frames[0].source)
    expect(page.locator("#culprit")).not_to_contain_text("not confirmed")
    expect(page.locator(".tabs a")).to_have_text(["Overview"])

    write_report(run, no_source=True)
    assert run.failure.frames[0].source not in visit(run.report).locator("body").text_content()


@pytest.mark.parametrize("steps", [0, 1, 12])
def test_a_run_that_was_cut_short_says_so(visit, mlp_run, copy_of, steps):
    folder = copy_of(mlp_run).path
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"complete": False}))
    records = (folder / "steps.jsonl").read_text().splitlines(keepends=True)
    (folder / "steps.jsonl").write_text("".join(records[:steps]))
    page = visit(write_report(Run(folder)))
    where = "before its first step"
    if steps:
        where = f"after step {steps - 1}, {mlp_run.steps[steps - 1].title}"
    expect(page.locator("h1")).to_have_text(f"mlp was cut short {where}")
    expect(page.locator(".stage.unreached").last).to_contain_text("llvm")
    for tab in page.locator(".tabs a").all():
        tab.click()
        expect(settle(page).locator("#problem")).to_be_hidden()


def test_two_runs_show_where_they_first_differ_and_what_was_fixed(visit, failed_run, tmp_path):
    other = mlirinspect.lower(failed_run.path, pipeline="linalg", to="linalg")
    page = visit(write_comparison(failed_run, other, tmp_path / "two.html"))
    expect(page.locator("h1")).to_contain_text("The runs first differ at")
    expect(page.locator("#blockers tr", has_text="slice.Tensor").first).to_contain_text("fixed")
    page.locator(".passes").get_by_text("convert-torch-to-linalg").click()
    expect(page.locator("#rewrites")).to_contain_text(re.compile(r"aten\.tanh.*→.*math\.tanh"))
    expect(page.locator(".cell.added").first).to_be_visible()


def test_a_run_does_not_differ_from_itself(visit, failed_run, tmp_path):
    page = visit(write_comparison(failed_run, failed_run, tmp_path / "two.html"))
    expect(page.locator("h1")).to_have_text("The runs do not differ")
    expect(page.locator("#blockers .chip")).to_have_text(["remains"] * len(failed_run.blockers))


def test_wrong_values_show_beside_the_right_ones_with_a_plot(visit, mismatched):
    run = mismatched
    page = visit(run.report)
    expect(page.locator("h1")).to_contain_text("lowers, but gives wrong values")
    worst = run.blockers[0].mismatch.values.samples[0]
    table = page.locator("#culprit .samples").first
    expect(table.locator("tr", has_text="Expected").locator("td").first).to_have_text(
        worst.expected
    )
    expect(table.locator(".wrong").first).to_have_text(f"≠ {worst.actual}")
    blamed = page.locator(".error-plot a.blamed").first
    expect(blamed).to_have_text("torch.aten.div.Scalar")
    assert blamed.bounding_box()["y"] < page.locator(".tolerance").bounding_box()["y"]


def test_a_dump_log_has_steps_but_no_times_and_no_plan(visit, tmp_path):
    dump = "// -----// IR Dump After {0} ({0}) //----- //\nfunc.func @f() {{\n{1}  return\n}}\n\n"
    log = tmp_path / "opt.log"
    log.write_text(
        dump.format("inline", "  %0 = arith.constant 1 : i32\n") + dump.format("cse", "")
    )
    page = visit(mlirinspect.lower(log).report, "#passes")
    expect(page.locator(".passes thead")).not_to_contain_text("Time")
    page.locator(".passes").get_by_role("link", name="cse").click()
    expect(page.locator(".cell.removed")).to_contain_text("arith.constant 1")


def test_a_log_of_only_the_failure_claims_no_input_and_no_origins(visit):
    passes = "--pass-pipeline=builtin.module(func.func(convert-torch-to-tosa))"
    arguments = [passes, "--mlir-print-ir-after-failure", EXAMPLES / "slice_negative.mlir"]
    log = subprocess.run([need_program("torch-mlir-opt"), *arguments], capture_output=True).stderr
    Path("opt.log").write_bytes(log)
    run = mlirinspect.lower("opt.log")
    page = visit(run.report, "#ir")
    assert run.origins
    expect(page.locator("#diagnostics")).to_contain_text("the last IR that the log shows")
    for place in ("#ir?step=0", "#ir?line=3"):
        expect(go(page, place).locator("#status")).not_to_contain_text("origin")
    expect(page.locator("a[href*='op=']")).to_have_count(0)


def test_a_run_too_large_for_a_page_keeps_its_first_and_last_steps(
    visit, failed_run, copy_of, monkeypatch
):
    monkeypatch.setattr("mlirinspect.views.html.steps.index._MOST_CHARACTERS", 1)
    page = visit(write_report(copy_of(failed_run)), "#ir")
    expect(page.locator("#code .row:has(+ .note)")).to_contain_text("torch.aten.slice.Tensor")
    expect(go(page, "#ir?step=0").locator("#code")).to_contain_text("torch.aten.roll")
    expect(go(page, "#ir?step=3").locator("#code")).to_contain_text("`mlirinspect show RUN 3`")
