"""Helpers for the tests that drive a page."""

import base64
import gzip
import html
import re

from mlirinspect.ir.text import strip_locations

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--disable-gpu",
]
FIREFOX_PREFERENCES = {
    "dom.events.testing.asyncClipboard": True,
    # Playwright never hears of a page that Back takes from the cache.
    "browser.sessionhistory.max_total_viewers": 0,
}

_SETTLED = """async () => {
  do for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  while (document.body.getAttribute("aria-busy") !== "false");
}"""

_SCREEN = """() => {
  const view = document.querySelector(".view:not([hidden])");
  const all = (selector, root = view) =>
    [...root.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const rowsIn = (pane) => {
    const { top, bottom } = pane.getBoundingClientRect();
    return all(".rows > *", pane).flatMap((row) => {
      const box = row.getBoundingClientRect();
      const marks = all(".cursor, .linked, .t-use, .t-match", row).map((it) => it.className);
      return box.bottom > top && box.top < bottom
        ? `${Math.round(box.top - top)} ${row.textContent} ${marks}`
        : [];
    });
  };
  return {
    view: view.id,
    scrolls: [view, ...all("#layers")].map((it) => Math.round(it.scrollTop)),
    words: all("h2, output, #status, #uses, #following, [aria-current]").map((it) => it.innerText),
    controls: all("select, input").map((it) => [it.value, it.checked]),
    open: all("details, .twisty").map((it) => it.open ?? it.ariaExpanded),
    panes: all(".code").map(rowsIn),
    parts: all(".part").map((it) => {
      const { x, y } = it.getBoundingClientRect();
      return `${it.id} ${Math.round(x)} ${Math.round(y)} ${it.ariaSelected} ${it.dataset.heat}`;
    }),
    selected: `${getSelection()}`,
  };
}"""


def settle(page):
    """Wait until the page shows its state, and the URL names it."""
    page.evaluate(_SETTLED)
    return page


def go(page, place):
    page.evaluate("place => { location.hash = place }", place)
    return settle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def click(locator, **options):
    locator.click(**options)
    settle(locator.page)


def scroll(page, selector, pixels):
    page.locator(selector).evaluate("(it, pixels) => it.scrollBy(0, pixels)", pixels)
    settle(page)


def back(page):
    """Playwright's own waits for a load, which in Firefox a move within a page never reports."""
    page.evaluate("new Promise((done) => { onpopstate = () => done(); history.back() })")
    return settle(page)


def reload(page):
    page.reload()
    return settle(page)


def screen(page):
    """What the reader sees, down to where each line of code stands."""
    return page.evaluate(_SCREEN)


def cell(page, line, side="right"):
    return page.locator(f"#code .cell[data-side={side}][data-line='{line - 1}']")


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def lines_of(step):
    return strip_locations(step.ir).split("\n")


def line_with(step, text):
    """The number of the first line of a step that holds a text."""
    return next(number for number, line in enumerate(lines_of(step), 1) if text in line)


def everything_in(file):
    """All the text of a page, with what is packed or encoded in it."""
    page = file.read_text("utf-8")
    packed = re.findall(r'type="application/gzip"[^>]*>([^<]*)', page)
    downloads = re.findall(r'octet-stream;base64,([^"]*)', page)
    parts = [gzip.decompress(base64.b64decode(each)) for each in packed]
    parts += map(base64.b64decode, downloads)
    return "\n".join([html.unescape(page), *(part.decode() for part in parts)])
