import contextlib
import functools
import os
import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

import mlirinspect
from mlirinspect.run import Run
from tests.support import CASES, need_program
from tests.views.html.browsing import CHROMIUM_FLAGS, FIREFOX_PREFERENCES, settle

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

DYNAMIC_SPLITS = """\
import torch
from torch import nn


class Gate(nn.Module):
    def forward(self, x):
        value, gate = torch.cat([x, x], 1).split(4, 1)
        return value * torch.sigmoid(gate)


def build():
    model = nn.Sequential(Gate(), Gate(), Gate())
    shapes = ({0: torch.export.Dim("rows")},)
    return model, (torch.randn(3, 4),), shapes
"""


@pytest.fixture(scope="session")
def browser():
    """Chromium, unless TEST_BROWSER names a Firefox. docs/architecture.md has the details."""
    name = os.environ.get("TEST_BROWSER", "chromium")
    program = need_program(name)
    with sync_playwright() as playwright:
        if "firefox" in name:
            # This channel drives a stock Firefox, over WebDriver BiDi.
            launched = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program,
                firefox_user_prefs=FIREFOX_PREFERENCES,
            )
        else:
            launched = playwright.chromium.launch(
                executable_path=program,
                args=CHROMIUM_FLAGS,
                # Readers have scrollbars, which take room from the panes.
                ignore_default_args=["--hide-scrollbars"],
            )
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def tab(browser):
    """Shared, as a new one takes a second."""
    is_chromium = browser.browser_type.name == "chromium"
    return browser.new_page(permissions=["clipboard-read", "clipboard-write"] * is_chromium)


@pytest.fixture
def visit(browser, tab):
    """Opens a page. A message on its console, a dialog or a request fails the test."""
    problems, opened, watching = [], ["data:", "blob:"], contextlib.ExitStack()

    def on_request(request):
        if not request.url.startswith(tuple(opened)):
            problems.append(request.url)

    def on_dialog(dialog):
        problems.append(dialog.message)
        dialog.dismiss()

    listeners = {
        "console": lambda message: problems.append(message.text),
        "pageerror": lambda error: problems.append(error),
        "request": on_request,
        "dialog": on_dialog,
    }

    @functools.cache
    def watched_page(scripts):
        page = (
            tab if scripts else watching.enter_context(browser.new_page(java_script_enabled=False))
        )
        for event, listener in listeners.items():
            page.on(event, listener)
            watching.callback(page.remove_listener, event, listener)
        return page

    def visit(file, place="", *, width=1280, height=800, scripts=True):
        page = watched_page(scripts)
        page.set_viewport_size({"width": width, "height": height})
        opened.append(file if isinstance(file, str) else file.resolve().as_uri())
        # A URL that differs only after the # would not load the page anew.
        page.goto(f"{opened[-1]}?{uuid.uuid4()}{place}")
        return settle(page) if scripts else page

    with watching:
        yield visit
    assert not problems


@pytest.fixture(scope="session")
def failed_run(tmp_path_factory):
    """`roll` stops two layers on the way to TOSA, and negating integers would fail after that."""
    folder = tmp_path_factory.mktemp("failed")
    (folder / "shifty.py").write_text(TWO_BLOCKERS)
    return mlirinspect.lower(folder / "shifty.py", output=folder / "run")


@pytest.fixture(scope="session")
def dynamic_run(tmp_path_factory):
    """Three layers split a tensor of dynamic length, and so fail in slices that nobody wrote."""
    folder = tmp_path_factory.mktemp("dynamic")
    (folder / "splitter.py").write_text(DYNAMIC_SPLITS)
    return mlirinspect.lower(folder / "splitter.py", output=folder / "run")


@pytest.fixture(scope="session")
def mlp_through_linalg(mlp_run, tmp_path_factory):
    return mlirinspect.lower(mlp_run, pipeline="linalg", output=tmp_path_factory.mktemp("linalg"))


@pytest.fixture(scope="session")
def mlp_in_assembly(mlp_run, tmp_path_factory):
    triple = "optimize-llvm-ir.triple=x86_64-linux-gnu"
    return mlirinspect.lower(mlp_run, to="asm", set=[triple], output=tmp_path_factory.mktemp("asm"))


@pytest.fixture(scope="session")
def mismatched(tmp_path_factory):
    case, folder = CASES / "mismatch_linalg_uint8_scale.py", tmp_path_factory.mktemp("mismatch")
    return mlirinspect.check(case, pipeline="linalg", output=folder)


@pytest.fixture
def copy_of(tmp_path):
    return lambda run: Run(shutil.copytree(run.path, tmp_path / "copy" / run.path.name))
