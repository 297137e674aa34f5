import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import mlirinspect
from mlirinspect.run import Run
from tests.report.browsing import CHROMIUM_FLAGS, settle
from tests.support import need_program

expect.set_options(timeout=20_000)

TWO_BLOCKERS = """\
import torch
from torch import nn


class Shift(nn.Module):
    def forward(self, x):
        return torch.roll(torch.tanh(x), 1, 1)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Shift(), Shift()

    def forward(self, x, counts):
        hidden = self.second(self.first(x))
        return hidden, -counts


def build():
    return Model(), (torch.randn(3, 4), torch.arange(4))
"""


@pytest.fixture(scope="session")
def browser():
    program = need_program("chromium")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Opens a page. Any message on its console, dialog or request for another file fails the test."""
    contexts, problems = [], []

    def visit(file, place="", **options):
        context = browser.new_context(**{"viewport": {"width": 1400, "height": 900}, **options})
        contexts.append(context)
        page = context.new_page()
        url = file.resolve().as_uri()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        own = (url, "data:", "blob:")
        page.on("request", lambda it: it.url.startswith(own) or problems.append(it.url))
        page.goto(url + place)
        return settle(page) if options.get("java_script_enabled", True) else page

    yield visit
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture(scope="session")
def failed_run(tmp_path_factory):
    """`roll` stops two layers on the way to TOSA, and negating integers would fail after that."""
    folder = tmp_path_factory.mktemp("failed")
    (folder / "shifty.py").write_text(TWO_BLOCKERS)
    return mlirinspect.lower(folder / "shifty.py", output=folder / "run")


@pytest.fixture
def copy_of(tmp_path):
    return lambda run: Run(shutil.copytree(run.path, tmp_path / "copy"))
