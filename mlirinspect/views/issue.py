"""A blocker as a bug report, ready to paste."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.findings import NewFile
from mlirinspect.run.format import Manifest
from mlirinspect.views.facts import Fact, blocker_title, culprit_facts, finding_facts
from mlirinspect.views.root_causes import description
from mlirinspect.views.upstream_facts import cited_lines, with_links

_LANGUAGES = {
    "repro": "mlir",
    "torch": "mlir",
    "python": "python",
    "shell": "sh",
    "dispatch": "mlir",
}


class _Headings(NamedTuple):
    what: str
    steps: str
    known: str
    versions: str


_OURS = _Headings("", "## To reproduce", "## What is known", "## Versions")
_OF_IREES_FORM = _Headings(
    "### What happened?",
    "### Steps to reproduce your issue",
    "### Additional context",
    "### Version information",
)


def issue_text(blocker: Blocker, files: Sequence[NewFile], manifest: Manifest) -> str:
    """Write the report from the blocker's `files`, of which the private ones are left out."""
    title = blocker_title(blocker)
    message = "\n".join([elide_weights(blocker.failure.brief), *blocker.backtrace])
    headings = _OF_IREES_FORM if manifest.pipeline.has_phases else _OURS
    parts = [f"# {title._replace(subject=f'`{title.subject}`')}", headings.what]
    parts += (f"Root cause: {description(each, [blocker])}." for each in blocker.root_causes)
    parts.append(_fenced("text", message))
    if shown := [file for file in files if file.role in _LANGUAGES and not file.private]:
        parts += [headings.steps, _fenced("sh", _first_command(shown))]
    for file in shown:
        parts += [f"`{file.name}`:", _fenced(_LANGUAGES[file.role], file.content.decode())]
    if blocker.debug_commands:
        parts += ["In a debugger:", _fenced("sh", "\n".join(blocker.debug_commands.values()))]
    facts = [
        *culprit_facts(blocker),
        *(Fact("source", (each.position,), is_code=True) for each in blocker.origins[:1]),
        *finding_facts(blocker),
        Fact("found with", (manifest.command,), is_code=True),
    ]
    known = elide_weights("\n".join(map(_item, facts)))
    cited = cited_lines(blocker.reasons, blocker.upstream)
    parts += [headings.known, with_links(known, cited, "[{}]({})".format)]
    parts += [
        headings.versions,
        "\n".join(f"- {name} {each}" for name, each in manifest.versions.items()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _first_command(files: Sequence[NewFile]) -> str:
    """Prefer a script of the compiler's own tools, which every maintainer has."""
    return next((each.command for each in files if each.role == "shell"), files[0].command)


def _item(fact: Fact) -> str:
    lines = (f"`{line}`" if fact.is_code else line for line in fact.lines)
    return f"- {fact.label[0].upper()}{fact.label[1:]}: " + "\n  ".join(lines)


def _fenced(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
