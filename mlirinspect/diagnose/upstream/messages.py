"""Finds the string literals that a pattern's message was made of.

Most messages are one literal. Others are put together at run time, so that
`"rank " + std::to_string(rank) + " is unsupported"` gives "rank 5 is unsupported". Such a statement
matches if the message has all of its literals, in order. The one that explains the most wins.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mlirinspect.diagnose.upstream.cpp import CppFile, StringLiteral
from mlirinspect.diagnose.upstream.patterns import CppExcerpt
from mlirinspect.records.failure import headline

_LEAST_CHARACTERS = 10
"""Literals shorter than this in all could be found in a message by chance."""
_CONTEXT = 200
_GAP = "\0"
_OP_PREFIX = re.compile(r"^'[\w.]+' op ")
_JOINED_BEFORE = re.compile(r"(?:\+=?|<<|formatv\()$")
_JOINED_AFTER = re.compile(r"[\s)]*(?:\+|<<)")
_PLACEHOLDER = re.compile(r"\{\d*(?:[,:][^}]*)?\}")
_ASSERTION = re.compile(r"\b(?:assert|llvm_unreachable)\(")

Position = tuple[CppFile, int]


def positions_of(message: str, excerpts: Sequence[CppExcerpt]) -> list[Position]:
    """List every place in the excerpts where the text of this message begins."""
    message = _OP_PREFIX.sub("", message)
    literals = [(file, each) for file, span in excerpts for each in file.literals_in(span)]
    whole = [
        (file, each.start)
        for file, each in literals
        if headline(each.text) == message
        and not _ASSERTION.search(file.code, file.statement_start(each.start), each.start)
    ]
    if whole:
        return whole
    explained: dict[int, list[Position]] = defaultdict(list)
    for position, parts in _built_messages(literals):
        if re.search(".*".join(map(re.escape, parts)), message):
            explained[sum(map(len, parts))].append(position)
    most = max(explained, default=0)
    return explained[most] if most >= _LEAST_CHARACTERS else []


def _built_messages(
    literals: Sequence[tuple[CppFile, StringLiteral]],
) -> Iterator[tuple[Position, list[str]]]:
    """Yield the fixed parts of each statement that joins strings."""
    statements: dict[Position, list[StringLiteral]] = defaultdict(list)
    for file, each in literals:
        before = file.code[max(each.start - _CONTEXT, 0) : each.start].rstrip()
        is_joined = _JOINED_BEFORE.search(before) or _JOINED_AFTER.match(file.code, each.end)
        # Of the two sides of a `?:`, only one is in the message.
        if is_joined and not before.endswith(("?", ":")):
            statements[file, file.statement_start(each.start)].append(each)
    for (file, _), joined in statements.items():
        template = _PLACEHOLDER.sub(_GAP, _GAP.join(each.text for each in joined))
        yield (file, joined[0].start), [part.strip() for part in headline(template).split(_GAP)]
