"""Which passes the dumps of a log stand for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from mlirinspect.records.pipeline import Pass
from mlirinspect.sources.dump_log.reader import MODULE, Dump


@dataclass(frozen=True)
class LoggedStep:
    applied: Pass | None
    dumps: Sequence[Dump]
    """These dumps show the IR after the pass. There are none if the log does not show it."""
    output: Sequence[slice]
    """The pass's diagnostics are in these parts of the log."""


def steps_of(dumps: Sequence[Dump], *, stopped: bool) -> list[LoggedStep]:
    """Make one step of each pass, however many ops it ran on. Only the last may have failed."""
    befores = _by_pass([dump for dump in dumps if dump.is_before])
    afters = _by_pass([dump for dump in dumps if not dump.is_before and not dump.failed])
    last = dumps[-1]
    opening = [last]
    if dumps[0].is_before:
        opening = befores[0]
    elif afters:
        opening = afters.pop(0)
    if stopped:
        befores, afters = _as_far_as(last, befores), _as_far_as(last, afters)

    steps = [LoggedStep(None, opening, [dumps[0].output_before] * (dumps[0] is not last))]
    if afters or not befores:
        steps += [
            LoggedStep(each[0].applied, each, [d.output_before for d in each]) for each in afters
        ]
    else:
        # What a pass made is seen before the next one.
        for each, following in pairwise(befores):
            steps.append(LoggedStep(each[0].applied, following, [d.output_after for d in each]))
    if last.failed:
        # A program that holds its diagnostics back prints them after the dump.
        steps.append(LoggedStep(last.applied, [last], [last.output_before, last.output_after]))
    elif last.is_before:
        steps.append(LoggedStep(last.applied, [], [last.output_after]))
    return steps


def latest_of(dumps: Sequence[Dump]) -> list[Dump]:
    """Return the whole dumps that no later one replaces."""
    latest: dict[tuple[str, str], Dump] = {}
    for dump in dumps:
        if dump.whole:
            if dump.op == MODULE:
                latest.clear()
            latest[dump.op, dump.symbol] = dump
    return list(latest.values())


def _by_pass(dumps: Sequence[Dump]) -> list[list[Dump]]:
    """Nested passes run function by function. Gather each pass's dumps of all the functions."""
    passes: list[list[Dump]] = []
    nested: dict[tuple[Pass, int], list[Dump]] = {}
    uses: Counter[tuple[Pass, str]] = Counter()
    for dump in dumps:
        if dump.op == MODULE or not dump.whole:
            # A dump of the whole module ends a group of nested passes.
            passes.append([dump])
            nested, uses = {}, Counter()
            continue
        uses[dump.applied, dump.symbol] += 1
        key = dump.applied, uses[dump.applied, dump.symbol]
        if key not in nested:
            passes.append(nested.setdefault(key, []))
        nested[key].append(dump)
    return passes


def _as_far_as(last: Dump, passes: list[list[Dump]]) -> list[list[Dump]]:
    """Leave out the passes that other functions got to, but the one that failed did not."""
    end = len(passes)
    while (
        last.whole
        and last.op != MODULE
        and end
        and not any(dump.op == MODULE or dump.symbol == last.symbol for dump in passes[end - 1])
    ):
        end -= 1
    return passes[:end]
