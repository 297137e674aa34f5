"""The commands in the docs' `console` blocks run, page by page, and the reference is whole."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mlirinspect
from tests.support import EXAMPLES, OUR_TRACEBACK, ROOT, commands_of_the_cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    text = "".join(blocks(page, "console")).replace("\\\n", "")
    return re.findall(r"^\$ (.*)", text, re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_the_commands_of_a_page_run(page):
    shutil.copytree(EXAMPLES, "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in commands(page):
        done = subprocess.run(
            command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
        )
        assert done.returncode in (0, 1), f"{command}\n{done.stderr}"
        assert OUR_TRACEBACK not in done.stderr, f"{command}\n{done.stderr}"


def test_the_api_pages_examples_run():
    shutil.copytree(EXAMPLES, "examples")
    names = {}
    for block in blocks(ROOT / "docs" / "api.md", "python"):
        exec(block, names)
    assert names["run"].blockers


def test_the_reference_names_every_command_flag_and_export():
    reference = (ROOT / "docs" / "commands.md").read_text()
    for name, command in commands_of_the_cli().items():
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
        assert [word for word in (f"mlirinspect {name}", *flags) if word not in reference] == []
    api = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in mlirinspect.__all__ if f"`{name}" not in api] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
