"""Themes, contrast and narrow windows."""

import pytest
from playwright.sync_api import expect

from tests.views.html.browsing import go

PLACES = [
    "#overview?blocker=2",
    "#passes",
    "#ir",
    "#ir?step=5&q=aten",
    "#lineage?layer=first",
    "#model",
    "#model?colour=0&open=all",
]

FAINT_TEXT = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const luminance = (colour) => channels(colour).slice(0, 3)
    .map((c) => (c <= 10 ? c / 3294 : (c / 269 + 0.0521) ** 2.4))
    .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  return [...document.querySelectorAll("body *")].filter((node) => {
    const text = [...node.childNodes].some((it) => it.nodeType === 3 && it.data.trim());
    const colour = getComputedStyle(node).color;
    if (!text || !node.checkVisibility() || channels(colour)[3] === 0) return false;
    const ratio = luminance(colour) / luminance(behind(node));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map((node) => node.outerHTML);
}"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_all_text_has_sound_contrast(visit, failed_run, theme):
    page = visit(failed_run.report)
    page.locator("html").evaluate("(it, theme) => { it.dataset.theme = theme }", theme)
    expect(page.locator("html")).to_have_css("color-scheme", theme)
    for place in PLACES:
        assert go(page, place).evaluate(FAINT_TEXT) == []


def test_the_chosen_theme_outlasts_a_reload(visit, failed_run):
    page = visit(failed_run.report)
    page.get_by_label("Light or dark").click()
    page.reload()
    page.evaluate("localStorage.clear()")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_no_view_is_wider_than_a_phone(visit, failed_run):
    page = visit(failed_run.report, width=375, height=700)
    for place in PLACES:
        go(page, place)
        for part in ("html", ".view:visible"):
            assert page.locator(part).evaluate("it => it.scrollWidth <= it.clientWidth"), place
