"""The reader's place is kept, and the URL restores the screen."""

import random

import pytest
from playwright.sync_api import expect

from tests.views.html.browsing import (
    back,
    cell,
    click,
    go,
    line_with,
    lines_of,
    press,
    reload,
    screen,
    scroll,
    settle,
)


def depth_of(locator):
    """How far below the top of the code it stands."""
    return locator.bounding_box()["y"] - locator.page.locator("#code").bounding_box()["y"]


def test_a_change_of_mode_keeps_the_line_where_it_stands(visit, mlp_run):
    step = mlp_run.step("tosa-to-linalg")
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=split&line=150")
    scroll(page, "#code", 70)
    before, depth = screen(page), depth_of(cell(page, 150))
    for key in "uis":
        press(page, key)
        expect(page.locator(".cursor code")).to_have_text(lines_of(step)[149])
        assert depth_of(cell(page, 150)) == pytest.approx(depth, abs=1)
    assert screen(page) == before


def test_a_removed_line_leads_to_what_it_became_and_back(visit, mlp_run):
    step = mlp_run.step("convert-torch-to-tosa")
    line = line_with(mlp_run.steps[step.index - 1], "aten.tanh")
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=split&side=left&line={line}")
    press(page, "i")
    expect(page.locator(".cursor")).to_contain_text("tosa.tanh")
    press(page, "u")
    expect(page.locator(".cursor")).to_contain_text("aten.tanh")


@pytest.mark.parametrize("keys", ["][", "[]", "13", "43", "is", "ee"])
def test_going_away_and_returning_changes_nothing(visit, mlp_run, keys):
    page = visit(mlp_run.report, f"#ir?step={mlp_run.step('convert-torch-to-tosa').index}&line=90")
    scroll(page, "#code", 1500)
    before = screen(page)
    press(page, *keys)
    assert screen(page) == before


def test_a_step_not_yet_seen_opens_at_the_op_under_the_cursor(visit, mlp_run):
    step = mlp_run.step("torch-backend")
    page = visit(mlp_run.report, f"#ir?step={step.index}&line={line_with(step, 'aten.tanh')}")
    for _ in range(2):
        press(page, "]")
        expect(page.locator(".cursor")).to_contain_text("tosa.tanh")
        expect(page.locator(".cursor")).to_be_in_viewport()


def test_the_next_step_keeps_to_the_very_op_though_it_was_seen_before(visit, mlp_run):
    step = mlp_run.step("convert-linalg-to-loops")
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=ir&line=3")
    press(page, *"]j]j")
    line = line_with(step, "math.rsqrt")
    # It is not the first op of its origin: a loop and a load come before it.
    go(page, f"#ir?step={step.index}&mode=ir&line={line}")
    for key in "]][[[":
        press(page, key)
        expect(page.locator(".cursor")).to_contain_text("math.rsqrt")


def test_after_back_the_focus_is_on_the_link_that_was_followed(visit, failed_run):
    page = visit(failed_run.report, "#overview?blocker=2")
    link = page.locator(".blocker[open]").get_by_role("link", name="Show in the IR")
    link.focus()
    press(page, "Enter")
    expect(page.locator("#code")).to_be_focused()
    back(page)
    expect(link).to_be_focused()


def test_a_menu_takes_what_is_typed_into_it(visit, mlp_run):
    step = mlp_run.step("tosa-to-linalg")
    page = visit(mlp_run.report, "#lineage")
    menu = page.get_by_label("Step of pane 2")
    menu.focus()
    page.keyboard.type(str(step.index))
    expect(settle(page).locator("#lineage")).to_be_visible()
    expect(menu).to_have_value(str(step.index))
    press(page, "Escape", "2")
    expect(page.locator("#lineage")).to_be_hidden()


def test_unfolding_moves_nothing_that_was_in_view(visit, mlp_run):
    step = mlp_run.step("tosa-to-tensor")
    page = visit(mlp_run.report, f"#ir?step={step.index}&mode=split")
    press(page, *"nnnnn")
    depth = depth_of(page.locator(".cursor"))
    press(page, "e")
    expect(page.locator(".fold")).to_have_count(0)
    assert depth_of(page.locator(".cursor")) == pytest.approx(depth, abs=1)


def test_the_overview_keeps_its_open_blocker_and_its_scroll(visit, failed_run):
    page = visit(failed_run.report)
    blocker = page.locator("[data-blocker='2']")
    click(blocker.locator("> summary"))
    click(blocker.locator(".repro summary").last)
    before = screen(page)
    assert before["scrolls"][0] > 0
    press(page, "3", "1")
    assert screen(page) == before
    press(page, "4")
    assert screen(back(page)) == before
    assert screen(reload(page)) == before


def test_the_lineage_keeps_the_panes_that_were_chosen(visit, mlp_run):
    page = visit(mlp_run.report, "#lineage")
    chosen = str(mlp_run.step("convert-linalg-to-loops").index)
    page.get_by_label("Step of pane 4").select_option(chosen)
    press(settle(page), "3", "j", "j", "j", "j")
    reload(page)
    press(page, "t")
    expect(page.locator("#following")).to_contain_text("1 imported op")
    expect(page.get_by_label("Step of pane 4")).to_have_value(chosen)


def test_the_keys_work_wherever_the_last_click_was(visit, mlp_run):
    page = visit(mlp_run.report, "#ir?step=0&mode=ir&line=2&value=%25arg0")

    def moves_down():
        press(page, "j")
        before = int(page.locator(".cursor").get_attribute("data-line"))
        press(page, "j", "j", "k")
        expect(page.locator(".cursor")).to_have_attribute("data-line", str(before + 1))

    click(page.locator("#status [data-use]").last)
    moves_down()
    click(page.locator("#step-list").get_by_text("convert-torch-to-tosa"))
    moves_down()
    press(page, "s")
    page.get_by_label("against").focus()
    press(page, "Escape", "i")
    moves_down()


def test_keys_typed_ahead_act_in_order_and_a_held_key_reaches_the_url(visit, mlp_run):
    page = visit(mlp_run.report, "#ir?step=0&mode=ir")
    step = mlp_run.step("llvm")
    page.evaluate(
        """(step) => {
          document.querySelector(`[data-step="${step}"]`).click();
          for (let count = 0; count < 250; count++)
            document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "j", bubbles: true }));
        }""",
        step.index,
    )
    expect(reload(settle(page)).locator(".cursor code")).to_have_text(lines_of(step)[249])


CLICKABLE = [
    ".cell[data-line]",
    ".number[data-line], .cell [data-value]",
    ".fold, .twisty",
    "summary, [type=checkbox]",
    "a[href^='#']",
    ".part > .title, #part a, #status a, #uses a, #rewrites a, #layers a",
]
# The middle of the visible part of one of the elements that a click would reach.
SOMEWHERE_ON = """([selector, share]) => {
  const points = [...document.querySelectorAll(`.view:not([hidden]) :is(${selector})`)]
    .flatMap((it) => {
      const { x, y, width, height } = it.getBoundingClientRect();
      const point = [Math.round(x + Math.min(width / 2, 90)), Math.round(y + height / 2)];
      return it.contains(document.elementFromPoint(...point)) ? [point] : [];
    });
  return points[Math.floor(share * points.length)];
}"""


def act(page, chance):
    """Do one thing that a reader might, and say what."""
    kind = chance.choices(
        ["key", "click", "drag", "scroll", "choose", "search"], [8, 8, 1, 4, 1, 1]
    )[0]
    if kind == "key":
        page.keyboard.press(key := chance.choice("1233345[]]isujjkJnnpvtem-"))
        return key
    if kind in ("click", "drag"):
        selector = chance.choice(CLICKABLE) if kind == "click" else CLICKABLE[0]
        start, end = (page.evaluate(SOMEWHERE_ON, [selector, chance.random()]) for _ in range(2))
        if start:
            page.mouse.move(*start)
            page.mouse.down()
            page.mouse.move(*(end if kind == "drag" else start))
            page.mouse.up()
        return f"{kind} {selector} at {start}"
    if kind == "scroll":
        scrollers = page.locator(":is(.view, .code, #layers, #canvas):visible").all()
        chance.choice(scrollers).evaluate(
            "(it, by) => it.scrollBy(0, by)", chance.randint(-400, 900)
        )
    elif kind == "choose" and (selects := page.locator("select:visible").all()):
        select = chance.choice(selects)
        select.select_option(index=chance.randrange(select.locator("option").count()))
    elif kind == "search" and page.locator("#search").is_visible():
        page.locator("#search").fill(chance.choice(["tanh", "const", "", "%1"]))
        page.keyboard.press("Escape")
    return kind


@pytest.mark.parametrize(("name", "seed"), [("mlp_run", 1), ("failed_run", 2)])
def test_on_a_random_walk_the_url_always_restores_the_screen(visit, request, name, seed):
    chance, page = random.Random(seed), visit(request.getfixturevalue(name).report, "#overview")
    seen, done = {}, []
    first_entry = page.evaluate("navigation.currentEntry.index")

    def check():
        place, now = settle(page).evaluate("location.hash"), screen(page)
        assert now == seen.setdefault(place, now), (place, done[-10:])

    for number in range(1, 91):
        done.append(act(page, chance))
        check()
        if number % 15 == 0:
            reload(page)
        elif (
            chance.random() < 0.12 and page.evaluate("navigation.currentEntry.index") > first_entry
        ):
            done.append("Back")
            back(page)
        check()
    assert len(seen) > 35
    for place in chance.sample(sorted(seen), len(seen)):
        done.append(f"go to {place}")
        go(page, place)
        check()
