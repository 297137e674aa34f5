from pathlib import Path

from playwright.sync_api import expect

import mlirinspect
from tests.support import CASES
from tests.views.html.browsing import click

ANGLE = """\
import torch


class Angle(torch.nn.Module):
    def forward(self, x):
        return torch.asin(x)


def build():
    return Angle(), (torch.rand(4),)
"""


def test_the_index_leads_to_the_reports(nightly, visit):
    sweep, _ = nightly
    # Requests may go only to pages that were visited.
    visit(sweep.path / sweep.results[0].folder / "report.html", scripts=False)
    page = visit(sweep.index, scripts=False)
    expect(page.locator("h1")).to_have_text("1 of 4 runs lowered")
    assert page.locator("#blockers summary b").all_inner_texts() == ["2", "2"]
    assert page.locator("#models .mark.failed").count() == 2
    page.check("#only-problems")
    assert page.locator("#models th.model:visible").all_inner_texts() == ["a", "b", "d"]
    page.click("#models .outcome a")
    expect(page.locator("#culprit h3")).to_contain_text("slice.Tensor")


def test_a_link_opens_the_blocker_that_was_clicked_and_back_returns_to_it(visit, failed_run):
    sweep = mlirinspect.sweep([failed_run.path], output="sweep")
    visit(sweep.path / sweep.results[0].folder / "report.html")
    page = visit(sweep.index)
    negate = page.locator("#blockers details", has_text="tosa.negate")
    click(negate.locator("summary"))
    negate.locator(".model a").click()
    expect(page.locator(".blocker[open] h3")).to_have_text("tosa.negate")
    expect(page.locator(".blocker[open] h3")).to_be_in_viewport()
    page.go_back()
    expect(negate.locator(".model a")).to_be_visible()


def test_the_index_gives_the_reasons_and_leads_to_what_fix_made(visit):
    Path("angle.py").write_text(ANGLE)
    sweep = mlirinspect.sweep(["angle.py", CASES / "tosa_roll.mlir"], fix=True, output="sweep")
    (result,) = sweep.worked_around
    visit(sweep.path / result.fix.folder / "report.html")
    page = visit(sweep.index)
    expect(page.locator(".verdict > header p")).to_contain_text("1 more with workarounds")
    reasons = [reason for blocker in sweep.blockers for reason in blocker.reasons]
    assert len(reasons) >= 2
    assert page.locator("#blockers .reason:visible").all_inner_texts() == reasons
    script = page.get_by_role("link", name="workarounds.py").get_attribute("href")
    assert "def apply" in (sweep.path / script).read_text()
    page.get_by_role("link", name=result.fix.summary).click()
    expect(page.locator("h1")).to_have_text("angle matches PyTorch with 1 workaround")
