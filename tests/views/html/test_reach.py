"""Everything can be reached, and what is reached is what the link said."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest
from playwright.sync_api import expect

import mlirinspect
from mlirinspect.compare import History, summarise
from tests.views.html.browsing import back, click, go, line_with, lines_of, press, reload

# In its own stretch of the diff, `tosa.negate` shares its origin with the cast that follows.
NEGATE = """\
import torch
from torch import nn


class Buckets(nn.Module):
    def forward(self, x):
        distance = -torch.minimum(x, x * 2)
        return torch.where(distance < 8, distance, torch.log(distance.float()).long())


def build():
    return Buckets(), (torch.arange(4),)
"""

DYNAMIC_VIEWS = """\
import torch


class Halves(torch.nn.Module):
    def forward(self, x):
        return x.view(x.shape[0], 2, 2)


def build():
    return Halves(), (torch.randn(3, 4),), ({0: torch.export.Dim("rows")},)
"""


def test_the_last_step_of_every_stage_is_listed_even_if_it_changed_nothing(visit, mlp_run):
    ends = [mlp_run.step(stage) for stage in ("torch-backend", "tosa", "linalg", "llvm")]
    assert not all(step.changed for step in ends)
    page = visit(mlp_run.report, "#ir")
    for step in ends:
        item = page.locator(f"#step-list [data-step='{step.index}']")
        expect(item).to_be_visible()
        assert ("no change" in item.text_content()) != step.changed


def test_a_comparison_of_stages_has_its_own_summary_and_a_stop_at_each_rewrite(visit, mlp_run):
    old, new = mlp_run.step("torch-backend"), mlp_run.step("tosa")
    assert not new.changed
    page = visit(mlp_run.report, "#ir")
    click(page.get_by_title("Compare tosa with torch-backend"))
    expect(page.locator("#step-title")).to_have_text("torch-backend → tosa")
    expect(page.locator("#diagnostics")).to_be_empty()

    press(page, "u")
    stops = int(page.locator("#stops output").text_content().split()[0])
    visited = set()
    for number in range(1, stops + 1):
        page.keyboard.press("n")
        expect(page.locator("#stops output")).to_contain_text(f"{number} of ")
        visited.add(
            tuple(page.locator(".cursor").evaluate("it => [it.dataset.side, +it.dataset.line]"))
        )
    history = History(mlp_run)
    origins = {"left": history.origins(old), "right": history.origins(new)}
    reached = {each for side, line in visited for each in origins[side][line]}
    for rewrite in summarise(history.diff(old, new)).rewrites:
        if rewrite.kind == "replaced" and any("aten" in op for op in rewrite.before):
            assert len(reached.intersection(rewrite.origins)) >= rewrite.count, rewrite.title

    press(page, "i")
    expect(page.locator("#diagnostics")).to_have_text("The pass changed nothing.")


def test_side_by_side_no_op_stands_beside_what_another_became(visit, tmp_path):
    (tmp_path / "buckets.py").write_text(NEGATE)
    run = mlirinspect.lower("buckets.py", diagnose=False)
    page = visit(run.report, "#ir?mode=split", height=6000)
    rows = page.locator("#code .row:has(.removed):has(.added)").evaluate_all(
        "all => all.map((row) => [...row.querySelectorAll('.cell')].map((it) => +it.dataset.line))"
    )
    history = History(run)
    olds, news = map(history.origins, run.steps[-2:])
    assert len(rows) > 5
    assert all(olds[old] == news[new] for old, new in rows if olds[old] and news[new])
    broken = line_with(run.steps[-1], "arith.extsi")
    generic = max(at for at in range(broken) if "linalg.generic" in lines_of(run.steps[-1])[at])
    assert [line_with(run.steps[-2], "tosa.negate") - 1, generic] in rows


@pytest.mark.parametrize("name", ["failed_run", "dynamic_run"])
def test_every_blocker_and_every_place_leads_to_its_op(visit, request, name):
    run = request.getfixturevalue(name)
    page = visit(run.report)
    for number, blocker in enumerate(run.blockers, 1):
        entry = go(page, f"#overview?blocker={number}").locator(f"[data-blocker='{number}']")
        for more in entry.locator(".places summary").all():
            click(more)
        links = [entry.get_by_text("Show in the IR"), *entry.locator(".place a").all()]
        for link, origin in zip(links, blocker.places[:1] + blocker.places, strict=True):
            click(link)
            expect(page.locator("#status")).to_contain_text(origin.op + (origin.module or ""))
            if any(blocker.op in step.op_counts for step in run.steps):
                expect(page.locator(".cursor")).to_contain_text(blocker.op)
            back(page)


def test_the_slices_of_a_split_are_traced_from_the_line_of_the_split(visit, dynamic_run):
    page = visit(dynamic_run.report)
    slices = page.locator(".blocker", has=page.locator("h3", has_text="slice.Tensor"))
    click(slices.locator("> summary"))
    click(slices.locator(".places").get_by_text("splitter.py:7"))
    expect(page.locator(".stage-pane output").last).to_have_text("6 torch.aten.slice.Tensor")
    traced = mlirinspect.trace(dynamic_run, "aten.split_with_sizes")
    assert traced.steps[-1].op_counts["torch.aten.slice.Tensor"] == 6


def test_all_uses_of_a_value_are_listed(visit, mlp_run):
    step = mlp_run.step("convert-linalg-to-loops")
    lines = lines_of(step)
    definition = line_with(step, "%c0 = ")
    uses = [at for at, text in enumerate(lines, 1) if re.search(r"%c0\b(?! = )", text)]
    assert len(uses) > 20
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line={definition}&value=%25c0")
    click(page.get_by_text("List all"))
    listed = page.locator("#uses a")
    expect(listed).to_have_text([re.compile(rf"^{line:,}\D") for line in uses])
    click(listed.last)
    expect(page.locator(".cursor code")).to_have_text(lines[uses[-1] - 1])
    expect(page.locator(".cursor")).to_be_in_viewport()
    expect(listed.last).to_be_in_viewport()


def test_a_line_of_assembly_leads_to_its_python_and_a_jump_to_its_label(visit, mlp_in_assembly):
    run = mlp_in_assembly
    step = run.step("asm")
    page = visit(run.report, f"#ir?step={step.index}&mode=ir&q=sqrt")
    expect(page.locator("#status")).to_contain_text("torch.aten.rsqrt")
    press(page, "t")
    expect(page.locator(".stage-pane h2")).to_have_text(["torch", "linalg", "llvm", "asm"])
    click(page.locator(".stage-pane").last.locator(".linked", has_text="sqrt").first)
    expect(page.locator(".stage-pane output").first).to_have_text("1 torch.aten.rsqrt")

    line = line_with(step, "\tjne\t.L")
    label = lines_of(step)[line - 1].split()[1]
    click(go(page, f"#ir?step={step.index}&mode=ir&line={line}").locator("#code .cursor .t-value"))
    click(page.locator("#status [data-use]").first)
    expect(page.locator("#code .cursor")).to_contain_text(f"{label}:")


@pytest.mark.parametrize("name", ["torch-backend", "linalg"])
def test_after_its_whole_stage_a_pass_shows_only_itself(visit, mlp_run, name):
    step, page = mlp_run.step(name), visit(mlp_run.report, "#ir")
    click(page.get_by_title(f"Compare {name} with"))
    press(page, "u")
    expect(page.locator("#step-title")).to_contain_text(f"→ {name}")
    click(page.locator(f"#step-list [data-step='{step.index}']"))
    expect(page.locator("#step-title")).to_have_text(step.title)


@pytest.mark.parametrize("key", ["time", "growth"])
def test_passes_sort(visit, mlp_run, key):
    page, steps = visit(mlp_run.report, "#passes?all=1"), mlp_run.steps
    numbers = page.locator(".passes td:first-child:visible")
    figures = {
        "time": [0] + [step.seconds for step in steps[1:]],
        "growth": [0] + [new.ops - old.ops for old, new in pairwise(steps)],
    }[key]
    order = [str(at) for at in sorted(range(len(steps)), key=lambda at: -figures[at])]
    click(page.get_by_title(f"Sort by {key}"))
    assert numbers.all_inner_texts() == order
    reload(page)
    assert numbers.all_inner_texts() == order
    click(page.get_by_title(f"Sort by {key}"))
    assert numbers.all_inner_texts() == [str(step.index) for step in steps]


def test_a_blocker_leads_to_the_one_that_feeds_it(visit):
    Path("views.py").write_text(DYNAMIC_VIEWS)
    run = mlirinspect.lower("views.py", to="tosa")
    number, fed = next(each for each in enumerate(run.blockers, 1) if each[1].fed_by)
    page = visit(run.report, f"#overview?blocker={number}")
    click(page.locator(".blocker[open]").get_by_role("link", name="itself a blocker"))
    expect(page.locator(".blocker[open] h3")).to_have_text(list(fed.fed_by))
    expect(page.locator(".blocker[open] > summary")).to_be_focused()


def test_blockers_of_one_op_and_reason_differ_while_they_are_closed(visit, failed_run, copy_of):
    run, roll = copy_of(failed_run), failed_run.blockers[0]
    twins = [replace(roll, conditions=(each,)) for each in ("self is dynamic", "end varies")]
    findings = replace(run.findings, blockers=(*twins, failed_run.blockers[1]))
    (run.path / "findings.json").write_bytes(msgspec.json.encode(findings))
    page = visit(mlirinspect.write_report(run))
    shown = page.locator(".distinction:visible")
    expect(shown).to_have_text(["When self is dynamic", "When end varies"])


def test_the_lineage_takes_a_file_by_the_short_name_that_pages_show(visit):
    Path("nets").mkdir()
    Path("nets/buckets.py").write_text(NEGATE)
    run = mlirinspect.lower("nets/buckets.py", to="torch-backend")
    count = sum((each.file, each.line) == ("nets/buckets.py", 7) for each in run.origins)
    page = visit(run.report, "#lineage?file=buckets.py&line=7")
    expect(page.locator("#following")).to_contain_text(f"{count} imported ops")
    expect(page.locator(".source-pane .linked")).to_contain_text("torch.minimum")
