"""A blocker as a bug report, ready to paste."""

import re
from collections.abc import Sequence

from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.findings import NewFile
from mlirinspect.run.format import Manifest
from mlirinspect.views.facts import Fact, blocker_title, culprit_facts, finding_facts
from mlirinspect.views.root_causes import description
from mlirinspect.views.upstream_facts import cited_lines, with_links

_LANGUAGES = {"repro": "mlir", "torch": "mlir", "python": "python"}


def issue_text(blocker: Blocker, files: Sequence[NewFile], manifest: Manifest) -> str:
    """Write the report from the blocker's `files`, of which the private ones are left out."""
    title = blocker_title(blocker)
    message = "\n".join([elide_weights(blocker.failure.brief), *blocker.backtrace])
    parts = [f"# {title._replace(subject=f'`{title.subject}`')}"]
    parts += (f"Root cause: {description(each, [blocker])}." for each in blocker.root_causes)
    parts.append(_fenced("text", message))
    if shown := [file for file in files if file.role in _LANGUAGES and not file.private]:
        parts += ["## To reproduce", _fenced("sh", shown[0].command)]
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
    parts += ["## What is known", with_links(known, cited, "[{}]({})".format)]
    parts += [
        "## Versions",
        "\n".join(f"- {name} {each}" for name, each in manifest.versions.items()),
    ]
    return "\n\n".join(parts) + "\n"


def _item(fact: Fact) -> str:
    lines = (f"`{line}`" if fact.is_code else line for line in fact.lines)
    return f"- {fact.label[0].upper()}{fact.label[1:]}: " + "\n  ".join(lines)


def _fenced(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
