"""The docs' `console` blocks do what they show, page by page, and the reference is whole."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import mlirinspect
from tests.support import EXAMPLES, OUR_TRACEBACK, ROOT, commands_of_the_cli

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


@dataclass(frozen=True)
class Example:
    command: str
    status: int
    shown: str


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples(page):
    text = "".join(blocks(page, "console")).replace("\\\n", "")
    for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        line, _, shown = example.partition("\n")
        command, _, status = line.partition("  # exits with ")
        yield Example(command, int(status or 0), shown)


def shows(shown, printed):
    """A line of `...` stands for any lines, and `...` within a line for any text on that line."""

    def lines(text):
        return [" ".join(line.split()) for line in text.strip().splitlines()]

    def pattern(line):
        return r"(?:.*\n)*?" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n"

    whole = "".join(map(pattern, lines(shown)))
    return bool(re.fullmatch(whole, "".join(f"{line}\n" for line in lines(printed))))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("one\ntwo  words\nthree", True),
        ("...\ntwo ...\n...", True),
        ("one\nthree", False),
        ("one\ntwo words", False),
        ("one ... three", False),
        ("...\nthree\n...\none\n...", False),
    ],
)
def test_only_an_ellipsis_leaves_output_out(shown, expected):
    assert shows(shown, "one\ntwo words\nthree\n") == expected


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name_of)
def test_the_commands_of_a_page_do_what_it_shows(page):
    shutil.copytree(EXAMPLES, "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    for example in examples(page):
        done = subprocess.run(
            example.command, shell=True, capture_output=True, text=True, env=environment
        )
        transcript = f"$ {example.command}\n{done.stderr}{done.stdout}"
        assert done.returncode == example.status, transcript
        assert OUR_TRACEBACK not in done.stderr, transcript
        # Results go to stdout, except for those of `record`. Progress is never shown.
        assert not example.shown or shows(example.shown, done.stdout or done.stderr), transcript


def test_the_api_pages_examples_run():
    shutil.copytree(EXAMPLES, "examples")
    names = {}
    for block in blocks(DOCS / "api.md", "python"):
        exec(block, names)
    assert names["run"].blockers


def test_the_reference_names_every_command_flag_and_export():
    reference = "".join(page.read_text() for page in (DOCS / "reference").glob("*.md"))
    for name, command in commands_of_the_cli().items():
        flags = {flag for each in command.params for flag in each.opts if flag.startswith("--")}
        assert f"`mlirinspect {name}" in reference
        assert flags - set(re.findall(r"--[\w-]+", reference)) == set()
    api = (DOCS / "api.md").read_text()
    assert [name for name in mlirinspect.__all__ if f"`{name}" not in api] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {ROOT / file for file, _ in links(PAGES[0])} == set()


def test_the_pages_that_the_code_names_exist():
    code = (file for folder in ("mlirinspect", "tests") for file in (ROOT / folder).rglob("*.py"))
    named = {page for file in code for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert [page for page in named if not (ROOT / page).exists()] == []
