"""Helpers for the tests that drive a page."""

import base64
import gzip
import html
import re

from playwright.sync_api import expect

from mlirinspect.ir.text import strip_locations

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--disable-gpu",
]


def settle(page):
    """Wait until the page shows what its URL names."""
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def go(page, place):
    page.evaluate("place => { location.hash = place }", place)
    return settle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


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
