"""Words what a checkout of torch-mlir says about a blocker, and links the lines that it cites."""

import re
from collections.abc import Callable, Iterable, Iterator

from mlirinspect.records.blocker import NO_WORDS, Reason
from mlirinspect.records.upstream import CheckoutLine, ExpectedFailure, Upstream

_CITATION = re.compile(r"(?:\w[\w.-]*/)+[\w.-]+\.(?:cpp|h|py)(?::\d+)?")
_PERMALINK = re.compile(r"https://github\.com/[\w./%#-]+")


def cpp_lines(reasons: Iterable[Reason] | None, upstream: Upstream | None) -> tuple[str, ...]:
    """Give each reason a line, in their order. Without a reason, say where a pattern belongs."""
    if home := upstream and upstream.belongs_in:
        is_generator = home.file.endswith(".py")
        return (f"{'the op must be declared' if is_generator else 'a pattern belongs'} in {home}",)
    return tuple(filter(None, map(_cpp_line, reasons or ())))


def _cpp_line(reason: Reason) -> str:
    see = f"; see {', '.join(map(str, reason.candidates))}" if reason.candidates else ""
    if reason.cpp_line:
        return f"{reason.cpp_line}" + ", where the pattern begins" * (reason.text == NO_WORDS) + see
    return reason.doubt and f"no certain line: {reason.doubt}{see}"


def example_lines(upstream: Upstream | None) -> tuple[str, ...]:
    lowerings = upstream.lowerings if upstream else {}
    return tuple(f"{line}, in {name}" for name, line in lowerings.items())


def expected_failure_lines(upstream: Upstream | None) -> tuple[str, ...]:
    """Name the tests list by list, with the line of the first."""
    lists: dict[str, list[ExpectedFailure]] = {}
    for each in upstream.expected_failures if upstream else ():
        lists.setdefault(each.listed_in, []).append(each)
    return tuple(
        f"{len(tests)} in {name} ({tests[0].entry}): {', '.join(each.test for each in tests)}"
        for name, tests in lists.items()
    )


def cited_lines(reasons: Iterable[Reason] | None, upstream: Upstream | None) -> list[CheckoutLine]:
    """List the cited lines that have a permalink. A stored run may hold any text in its place."""
    return [each for each in _cited(reasons, upstream) if _PERMALINK.fullmatch(each.url or "")]


def _cited(reasons: Iterable[Reason] | None, upstream: Upstream | None) -> Iterator[CheckoutLine]:
    for reason in reasons or ():
        yield from filter(None, (reason.cpp_line, *reason.candidates))
    if upstream:
        yield from filter(None, (upstream.belongs_in, *upstream.lowerings.values()))
        yield from (each.entry for each in upstream.expected_failures)


def with_links(text: str, cited: Iterable[CheckoutLine], link: Callable[[str, str], str]) -> str:
    """Replace each citation that has a permalink with `link(citation, url)`."""
    urls = {str(each): each.url for each in cited}
    return _CITATION.sub(lambda m: link(m[0], url) if (url := urls.get(m[0])) else m[0], text)
