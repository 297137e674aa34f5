"""A copy is exactly the text selected. These tests read the real clipboard."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from mlirinspect.compare import History
from tests.views.html.browsing import (
    cell,
    click,
    clipboard,
    go,
    lines_of,
    press,
    reload,
    scroll,
    settle,
)

# Where a character of a line begins on the screen.
PLACE_OF_COLUMN = """(cell, column) => {
  const walker = document.createTreeWalker(cell.querySelector("code"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode().length <= column) column -= walker.currentNode.length;
  const range = new Range();
  range.setStart(walker.currentNode, column);
  range.setEnd(walker.currentNode, column + 1);
  const { x, y, height } = range.getBoundingClientRect();
  return [x + 1, y + height / 2];
}"""


@pytest.fixture
def step(mlp_run):
    return mlp_run.step("convert-torch-to-tosa")


def point_at(page, line, column, side="right"):
    page.mouse.move(*cell(page, line, side).evaluate(PLACE_OF_COLUMN, column))


def scroll_to(page, line, side="right"):
    while not cell(page, line, side).count():
        scroll(page, "#code", 500)
    cell(page, line, side).evaluate("it => it.scrollIntoView({ block: 'center' })")
    settle(page)


def copied(page):
    page.evaluate("navigator.clipboard.writeText('nothing was copied')")
    press(settle(page), "ControlOrMeta+c")
    return clipboard(page)


def between(lines, start, end):
    """The text from one (line, column) to another."""
    text = "\n".join(lines[start[0] - 1 : end[0]])
    return text[start[1] : len(text) - len(lines[end[0] - 1]) + end[1]]


def test_a_drag_copies_the_lines_that_scrolled_away_too(visit, mlp_run, step):
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line=40")
    point_at(page, 40, 9)
    page.mouse.down()
    scroll_to(page, 163)
    expect(cell(page, 40)).to_have_count(0)
    point_at(page, 163, 20)
    page.mouse.up()
    wanted = between(lines_of(step), (40, 9), (163, 20))
    assert copied(page) == wanted
    assert copied(reload(page)) == wanted


def test_a_drag_past_the_edge_scrolls(visit, mlp_run, step):
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line=150")
    point_at(page, 150, 9)
    page.mouse.down()
    page.mouse.move(310, 5)
    expect(cell(page, 1)).to_be_in_viewport(ratio=1)
    page.mouse.up()
    assert copied(page) == between(lines_of(step), (1, 0), (150, 9))


def test_a_click_with_shift_selects_from_the_click_before(visit, mlp_run, step):
    page, lines = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line=100"), lines_of(step)
    point_at(page, 100, 6)
    page.mouse.down(), page.mouse.up()
    point_at(settle(page), 105, 12)
    page.keyboard.down("Shift")
    page.mouse.down(), page.mouse.up()
    page.keyboard.up("Shift")
    assert copied(page) == between(lines, (100, 6), (105, 12))

    click(page.locator("#code .number[data-line='104']"))
    click(page.locator("#code .number[data-line='99']"), modifiers=["Shift"])
    assert copied(page) == "\n".join(lines[99:105])


def test_two_clicks_select_a_word_and_three_a_line(browser, visit, mlp_run, step):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright sends each click to Firefox by itself, so none is a double click")
    page, lines = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line=100"), lines_of(step)
    value = cell(page, 100).locator("[data-value]").first
    value.dblclick()
    assert copied(page) == lines[99].split()[0]
    value.click(click_count=3)
    assert copied(page) == lines[99]


def test_keys_select_lines(visit, mlp_run, step):
    page, lines = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line=100"), lines_of(step)
    press(page, "j", "J", "Shift+ArrowDown", "J", "K")
    assert copied(page) == "\n".join(lines[100:103])


def test_select_all_takes_the_step_and_nothing_of_the_page(visit, mlp_run, step):
    page = visit(mlp_run.report, "#ir?mode=ir")
    click(page.locator("#step-list").get_by_text(step.title))
    press(page, "ControlOrMeta+a")
    assert copied(page) == "\n".join(lines_of(step)).rstrip("\n")


@pytest.mark.parametrize("side", ["left", "right"])
def test_side_by_side_a_drag_keeps_to_its_column(visit, mlp_run, step, side):
    lines = lines_of(step if side == "right" else mlp_run.steps[step.index - 1])
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=split&side={side}&line=30")
    point_at(page, 30, 4, side)
    page.mouse.down()
    scroll_to(page, 50, side)
    point_at(page, 50, 10, side)
    page.mouse.up()
    assert copied(page) == between(lines, (30, 4), (50, 10))
    highlighted = page.evaluate("`${getSelection()}`")
    assert ("tosa." in highlighted) == (side == "right")


def test_a_unified_copy_has_signs_and_the_folded_lines_but_no_labels(visit, mlp_run):
    step = mlp_run.step("torch-finalizing-backend-type-conversion")
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=unified")
    press(page, "ControlOrMeta+a")
    expect(page.locator(".fold.selected").first).to_be_attached()
    patch = copied(page).split("\n")
    for signs, side in ((" +", step), (" -", mlp_run.steps[step.index - 1])):
        assert len([line for line in patch if line[0] in signs]) == len(lines_of(side)) - 1
    assert [line[1:] for line in patch if line[0] != "-"] == lines_of(step)[:-1]


def test_text_outside_the_code_is_copied_as_itself(visit, mlp_run, step):
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir")
    press(page, "ControlOrMeta+a")
    title = page.locator("#step-title").bounding_box()
    page.mouse.move(title["x"] + 1, title["y"] + 10)
    page.mouse.down()
    page.mouse.move(title["x"] + title["width"] - 1, title["y"] + 10, steps=2)
    page.mouse.up()
    assert copied(page).strip() == step.title


def test_a_lineage_pane_copies_its_own_text(visit, mlp_run):
    page = visit(mlp_run.report, "#lineage")
    click(page.locator(".stage-pane").nth(1).locator(".cell").nth(3))
    press(page, "ControlOrMeta+a")
    assert copied(page) == "\n".join(lines_of(mlp_run.step("tosa"))).rstrip("\n")


def test_a_selection_in_another_pane_replaces_the_first(visit, mlp_run):
    page = visit(mlp_run.report, "#lineage")
    for pane, stage in ((2, "linalg"), (1, "tosa")):
        page.locator(".stage-pane .code").nth(pane).focus()
        press(page, "ControlOrMeta+a")
        assert copied(page) == "\n".join(lines_of(mlp_run.step(stage))).rstrip("\n")


def test_all_of_the_left_column_is_the_earlier_step(visit, mlp_run):
    page, history = visit(mlp_run.report), History(mlp_run)
    out_of_order = [
        (old, new)
        for old, new in pairwise(mlp_run.steps)
        for lefts in [[row.before for row in history.diff(old, new).rows if row.before is not None]]
        if lefts != sorted(lefts)
    ]
    assert out_of_order
    for old, new in out_of_order[-3:]:
        go(page, f"#ir?step={new.index}&mode=split&side=left&line=1")
        press(page, "ControlOrMeta+a")
        assert copied(page) == "\n".join(lines_of(old)).rstrip("\n")


def test_any_copy_is_lines_of_the_step_in_order(visit, mlp_run):
    page = visit(mlp_run.report)

    @settings(max_examples=25)
    @given(
        st.sampled_from([step for step in mlp_run.steps[1:] if step.changed]),
        st.sampled_from([("split", -1), ("split", 1), ("ir", 1)]),
        st.data(),
    )
    def holds(step, layout, data):
        mode, sign = layout
        lines = lines_of(mlp_run.steps[step.index - (sign < 0)])[:-1]
        ends = data.draw(st.sets(st.integers(1, len(lines)), min_size=2, max_size=2))
        one, other = data.draw(st.permutations(sorted(ends)))
        select = f"{sign * one}:{len(lines[one - 1])}..{sign * other}:{len(lines[other - 1])}"
        go(page, f"#ir?step={step.index}&mode={mode}&select={select}")
        # The selection begins at the end of a line, which may leave nothing of that one.
        copy, rest = copied(page).removeprefix("\n").split("\n"), iter(lines)
        assert all(line in rest for line in copy)

    holds()
