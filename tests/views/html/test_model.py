"""The Model view: its layers, its colours, its links and its keys."""

import re
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mlirinspect
from tests.views.html.browsing import back, click, go, press, reload, screen

# A shared activation, a loop whose body is no layer, and a long stretch of the model's own ops.
TANGLED = """\
import torch
from torch import nn


class Tangled(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
        self.act, self.up, self.down = nn.ReLU(), nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, x, mask):
        for conv in self.convs:
            x = x + conv(x) * mask
        seen = [self.act(self.down(self.act(self.up(x))))]
        for _ in range(40):
            seen.append(torch.cat(seen[-6:], 1)[:, :2])
        return seen[-1], x


def build():
    return Tangled(), (torch.randn(3, 4), torch.ones(3, 1))
"""

# For each unfolded part, the boxes in it and points along its edges.
GEOMETRY = """() => [...document.querySelectorAll("#drawing .inside")].map((inside) => {
  const frame = inside.getBoundingClientRect();
  const boxes = [...inside.querySelectorAll(":scope > div")].map((it) => {
    const { left, right, top, bottom } = it.getBoundingClientRect();
    return [left - frame.x, top - frame.y, right - frame.x, bottom - frame.y, it.matches(".part")];
  });
  const path = inside.querySelector("path");
  const length = path.getTotalLength();
  const points = Array.from({ length: 150 }, (_, at) => path.getPointAtLength((length * at) / 150));
  return [[frame.width, frame.height], boxes, points.map(({ x, y }) => [x, y])];
})"""


@pytest.fixture(scope="module")
def tangled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tangled")
    (folder / "tangled.py").write_text(TANGLED)
    return mlirinspect.lower(folder / "tangled.py", to="torch", output=folder / "run")


def part(page, name):
    title = page.locator("> .title > .name", has_text=re.compile(f"^{re.escape(name)}$"))
    return page.locator(".part").filter(has=title)


def figure_of(locator):
    return int(locator.locator("> .figure").inner_text().split()[0].replace(",", ""))


def test_repeated_layers_are_shown_once_and_open_down_to_their_ops(visit, mlp_run):
    page = visit(mlp_run.report, "#model?open=0")
    expect(page.locator(".part .title")).to_have_text(["0\N{EN DASH}1\xd7214 ops", "25 ops"])
    expect(page.locator(".value")).to_have_text(["input: f32[4,8]", "f32[4,8]", "f32[4,3]"])
    for name in ("0\N{EN DASH}1", "norm"):
        click(part(page, name).locator("> .title"))
    click(part(page, "rsqrt"))
    expect(page.locator("#part h2")).to_have_text("torch.aten.rsqrt")
    expect(page.locator("#part .copy")).to_have_text(["0.norm", "1.norm"])


def test_loops_shared_layers_and_long_stretches(visit, tangled):
    page = visit(tangled.report, "#model?open=0")
    names = page.locator(".part .name").all_inner_texts()
    assert names == ["convs.0\N{EN DASH}2", "up", "act", "down", "act", "cat … slice.Tensor"]
    expect(page.locator(".times")).to_have_text("\xd73")
    expect(page.locator(".value").first).to_have_text("x: f32[3,4]")
    press(page, "e")
    drawn = sum(".aten." in origin.op for origin in tangled.origins)
    expect(page.locator("#part header")).to_contain_text(f"{drawn} ops")


@pytest.mark.parametrize("name", ["tangled", "dynamic_run"])
def test_unfolded_no_boxes_overlap_and_no_edge_passes_through_one(visit, request, name):
    page = visit(request.getfixturevalue(name).report, "#model?open=all")
    for (width, height), boxes, points in page.evaluate(GEOMETRY):
        for a, b in combinations(boxes, 2):
            assert min(a[2], b[2]) <= max(a[0], b[0]) or min(a[3], b[3]) <= max(a[1], b[1])
        for left, top, right, bottom, is_part in boxes:
            assert 0 <= left < right <= width and 0 <= top < bottom <= height
            inside = [
                (x, y) for x, y in points if left + 1 < x < right - 1 and top + 1 < y < bottom - 1
            ]
            assert not (is_part and inside)


def test_it_opens_at_the_first_blocker_with_the_failing_layers_unfolded(visit, failed_run):
    page = visit(failed_run.report, "#model")
    expect(page.locator("[data-heat='3'] .name")).to_have_text(["roll", "roll", "neg"])
    expect(part(page, "roll").first).to_have_attribute("aria-selected", "true")
    expect(part(page, "roll").first).to_be_in_viewport(ratio=1)
    expect(page.locator("#part .chip")).to_have_text("1 place")


def test_a_repeated_layer_counts_the_places_of_all_its_copies(visit, dynamic_run):
    page = visit(dynamic_run.report, "#model")
    places = sum(blocker.count for blocker in dynamic_run.blockers)
    assert figure_of(part(page, "0\N{EN DASH}2")) == places


@pytest.mark.parametrize("stage", ["tosa", "llvm"])
def test_ops_at_a_stage_are_those_that_a_trace_finds(visit, mlp_run, stage):
    step, page = mlp_run.step(stage), visit(mlp_run.report, "#model?layer=2")
    page.locator("#colour").select_option(label=f"ops at {stage}")
    expect(page.locator("#part .chip")).to_contain_text(stage)
    assert figure_of(part(page, "2")) == len(mlirinspect.trace(mlp_run, "2").steps[step.index].ops)


def test_an_op_links_to_its_blocker_its_line_and_its_lineage_and_they_link_back(visit, failed_run):
    page = visit(failed_run.report, "#model")
    click(part(page, "neg"))
    for link, there, way_back in (
        ("tosa.negate", ".blocker[open]", "Show in the model"),
        ("shifty.py:17", ".source-pane .linked", "Show in the model"),
        ("Trace", "#following", "Show in the model"),
        ("Show in the IR", ".cursor", "Model"),
    ):
        click(page.locator("#part").get_by_role("link", name=link))
        expect(page.locator(f".view:visible {there}")).to_contain_text(re.compile("neg|-counts"))
        click(page.locator(".view:visible").get_by_role("link", name=way_back))
        expect(page.locator("[aria-selected=true] .name")).to_have_text("neg")


def test_the_keyboard_reaches_every_op_and_the_url_restores_the_screen(visit, mlp_run):
    page = visit(mlp_run.report, "#model?open=0", height=400)
    chosen = page.locator("[aria-selected=true] > .title .name")
    press(page, "j", "Enter", "ArrowRight", "ArrowRight", "j", "j", "j", "j", "j", "j", "j")
    expect(chosen).to_have_text("add.Tensor")
    expect(chosen).to_be_in_viewport(ratio=1)
    press(page, "-", "-")
    before = screen(page)
    assert screen(reload(page)) == before
    press(page, "t")
    assert screen(back(page)) == before
    press(page, "ArrowLeft", "ArrowLeft")
    expect(chosen).to_have_text("norm")
    expect(part(page, "rsqrt")).to_have_count(0)
    press(page, "n")
    expect(chosen).to_have_text("var_mean.correction")
    press(page, "0", "0")
    expect(page.locator("#drawing")).to_be_in_viewport(ratio=0.99)


def test_a_link_to_what_is_not_there_shows_the_model(visit, failed_run):
    page = visit(failed_run.report, "#model?part=999&open=x&colour=__proto__&zoom=-1&at=a")
    for place in ("blocker=99", "op=0", "layer=nowhere", "part=length", "file=x&line=1"):
        expect(go(page, f"#model?{place}").locator(".part").first).to_be_attached()
        press(page, "ArrowLeft", "k")


def test_ir_without_layers_is_drawn_by_function_with_a_region_as_one_op(visit):
    Path("two.mlir").write_text("""
func.func @"<b>f"(%x: tensor<?x2xf32>, %c: i1) -> tensor<?x2xf32> {
  %0 = call @g(%x) : (tensor<?x2xf32>) -> tensor<?x2xf32>
  %1 = scf.if %c -> tensor<?x2xf32> {
    %2 = arith.negf %0 : tensor<?x2xf32>
    scf.yield %2 : tensor<?x2xf32>
  } else {
    scf.yield %x : tensor<?x2xf32>
  }
  return %1 : tensor<?x2xf32>
}
func.func @g(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = math.exp %x : tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}""")
    page = visit(mlirinspect.lower("two.mlir", pass_pipeline="cse").report, "#model?open=all")
    names = ['@"<b>f"', "func.call", "scf.if", "@g", "math.exp"]
    expect(page.locator(".part .name")).to_have_text(names)
    assert set(page.locator(".value").all_inner_texts()) == {"f32[?,2]", "i1"}
