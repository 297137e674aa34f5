import shutil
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

SLICE = """\
func.func @main(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[N,4],f32> {
  %dim = torch.constant.int 0
  %start = torch.constant.int 1
  %end = torch.constant.int 9223372036854775807
  %step = torch.constant.int STEP
  %0 = torch.aten.slice.Tensor %x, %dim, %start, %end, %step
    : !torch.vtensor<[3,4],f32>, !torch.int, !torch.int, !torch.int, !torch.int
    -> !torch.vtensor<[N,4],f32>
  return %0 : !torch.vtensor<[N,4],f32>
}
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
    result, _ = sweep.worked_around
    visit(sweep.path / result.fix.folder / "report.html")
    visit(sweep.path / result.folder / "report.html")
    page = visit(sweep.index)
    expect(page.locator(".verdict > header p")).to_contain_text("2 more with workarounds")
    reasons = [reason for blocker in sweep.blockers for reason in blocker.reasons]
    assert len(reasons) >= 2
    assert page.locator("#blockers .reason:visible").all_inner_texts() == reasons
    script = page.get_by_role("link", name="workarounds.py").get_attribute("href")
    assert "def apply" in (sweep.path / script).read_text()
    page.get_by_role("link", name=result.fix.summary).first.click()
    expect(page.locator("h1")).to_have_text("angle matches PyTorch with 1 workaround")
    page.get_by_role("link", name="Without workarounds").click()
    expect(page.locator("h1")).to_contain_text("angle fails")
    expect(page.locator("#next var")).to_have_text(str((sweep.path / result.folder).resolve()))
    page.get_by_role("link", name="With workarounds").click()
    page.get_by_role("link", name="Sweep").click()
    expect(page.locator("h1")).to_have_text("0 of 2 runs lowered")
    alone = Path(shutil.copy(sweep.path / result.folder / "report.html", "."))
    expect(visit(alone).get_by_role("link", name="Sweep")).to_have_count(0)


def test_each_reason_of_an_op_has_its_own_models_and_a_phone_shows_what_was_before(visit, nightly):
    for name, (step, rows) in {"backwards": (-1, 2), "unshaped": (1, "?")}.items():
        Path(f"{name}.mlir").write_text(SLICE.replace("STEP", str(step)).replace("N", str(rows)))
    Path("c.mlir").write_text(Path("backwards.mlir").read_text())
    sweep = mlirinspect.sweep(sorted(Path().glob("*.mlir")), to="tosa", baseline=nightly[0])
    assert len({each.cause.identity for each in sweep.blockers}) == 1
    page = visit(sweep.index, width=390)
    rows = page.locator("#blockers details")
    assert [row.locator(".model").all_text_contents() for row in rows.all()] == [
        ["backwards", "c"],
        ["unshaped"],
    ]
    assert len(set(rows.locator(".reason").all_text_contents())) == 2
    before = page.locator("#changes tr", has_text="regression").locator(".before")
    expect(before).to_have_text("reaches tosa")
    expect(before).to_be_in_viewport(ratio=1)
