"""Follows ops through a run: forwards from their Python, or backwards from any step."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from mlirinspect.compare.history import History
from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.records.origin import Frame, Origin
from mlirinspect.run import Run, Step

_FORMS = "an op's name, FILE:LINE, a module path or origin:N; after a STEP also a line or a %value"


@dataclass(frozen=True)
class TracedOp:
    name: str
    line: int
    """Lines count from 1, in the step as `mlirinspect show` prints it."""
    text: str
    origins: tuple[Origin, ...]
    """An op has several origins if ops were fused, and none if they are unknown."""
    recovered: bool
    """A pass dropped the op's location, and its origins come from matching it with earlier ops."""


@dataclass(frozen=True)
class TracedStep:
    step: Step
    ops: tuple[TracedOp, ...]

    @property
    def op_counts(self) -> dict[str, int]:
        """Count the ops by name, the commonest first."""
        return dict(Counter(op.name for op in self.ops).most_common())


@dataclass(frozen=True)
class Lineage:
    origins: tuple[Origin, ...]
    steps: tuple[TracedStep, ...]
    """Each step of the run has an entry, with the ops that the origins have become by then."""
    selected: TracedStep | None
    """If the question was about the ops of one step, these are those ops."""


def trace(run: Run, what: str, step: Step | None = None) -> Lineage:
    """`what` is looked for among the ops of `step`, then among origins, then in any step."""
    history = History(run)
    lines = _lines_named(what, history.listing(step), step) if step else []
    ids = set() if lines else {origin.id for origin in _origins_named(what, run)}
    if not lines and not ids:
        if step or not (step := _first_step_with(what, run)):
            raise _not_found(what, run)
        lines = _lines_named(what, history.listing(step), step)

    selected = None
    if step and lines:
        selected = TracedStep(step, _traced_ops(history, step, lines))
        ids = {origin.id for op in selected.ops for origin in op.origins}
    steps = tuple(_follow(history, ids))
    origins = tuple(run.origins[each] for each in sorted(ids))
    return Lineage(origins, steps, selected or (steps[step.index] if step else None))


def _follow(history: History, ids: set[int]) -> Iterator[TracedStep]:
    ids = ids | {unpacking for unpacking, maker in history.unpacked.items() if maker in ids}
    ops: tuple[TracedOp, ...] = ()
    for step in history.run.steps:
        if step.changed and ids:
            lines = [at for at, own in enumerate(history.origins(step)) if not ids.isdisjoint(own)]
            ops = _traced_ops(history, step, lines)
        yield TracedStep(step, ops)


def _traced_ops(history: History, step: Step, lines: list[int]) -> tuple[TracedOp, ...]:
    known, ids, listing = history.run.origins, history.origins(step), history.listing(step)
    return tuple(
        TracedOp(
            name,
            line + 1,
            listing.lines[line].strip(),
            tuple(known[each] for each in ids[line] if each < len(known)),
            recovered=ids[line] != listing.origins[line],
        )
        for line in lines
        if (name := listing.ops[line])
    )


def _lines_named(what: str, listing: Listing, step: Step) -> list[int]:
    """Find the first line of each op that a line number, a value or an op's name stands for."""
    if what.isdecimal():
        if not 1 <= int(what) <= len(listing):
            hint = f"Its lines are 1 to {len(listing)}."
            raise InputError(f"step {step.index} has no line {what}", hint)
        lines = [int(what) - 1]
    elif what.startswith("%"):
        lines = listing.definitions(what.partition("#")[0])
    else:
        names = {op for op in listing.op_counts if _is_op(what, op)}
        return [line for line, op in enumerate(listing.ops) if op in names]
    owners = sorted({owner for owner in listing.scopes.owners[lines].tolist() if owner >= 0})
    if not owners:
        place = f"on line {what}" if what.isdecimal() else f"that defines {what}"
        hint = f"`mlirinspect show RUN {step.index}` prints the step."
        raise InputError(f"step {step.index} has no op {place}", hint)
    return owners


def _origins_named(what: str, run: Run) -> list[Origin]:
    if re.fullmatch(r"origin:\d+", what):
        return [origin for origin in run.origins if f"origin:{origin.id}" == what]
    readings: tuple[Callable[[Origin], bool], ...] = (
        lambda origin: any(_is_position(what, frame) for frame in _frames(origin)),
        lambda origin: _is_within(origin.module, what),
        lambda origin: _is_op(what, origin.op) or _is_op(what, origin.operator or ""),
        lambda origin: _is_within(origin.module, f"*.{what}"),
    )
    return next(filter(None, (list(filter(reading, run.origins)) for reading in readings)), [])


def _frames(origin: Origin) -> tuple[Frame, ...]:
    return Frame(origin.file or "", origin.line or 0), *origin.callers


def _is_position(what: str, frame: Frame) -> bool:
    """Compare `file:line` with a frame. Either path may be the longer: a run stores short ones."""
    typed, stored = "/" + what.replace("\\", "/").lstrip("/"), f"/{frame.file}:{frame.line}"
    return bool(frame.file) and (stored.endswith(typed) or typed.endswith(stored))


def _is_within(module: str | None, pattern: str) -> bool:
    return bool(module) and fnmatchcase(f"{module}.", f"{pattern}.*")


def _is_op(what: str, op: str) -> bool:
    """`aten.add` and `add` both stand for `torch.aten.add.Tensor`."""
    return bool(what) and f".{what}." in f".{op}."


def _first_step_with(what: str, run: Run) -> Step | None:
    return next(
        (step for step in run.steps if any(_is_op(what, op) for op in step.op_counts)), None
    )


def _not_found(what: str, run: Run) -> InputError:
    known = [
        *(origin.module for origin in run.origins if origin.module),
        *(op for step in run.steps for op in step.op_counts),
    ]
    hint = did_you_mean(what, known)
    file, _, line = what.rpartition(":")
    if line.isdecimal():
        frames = {frame for origin in run.origins for frame in _frames(origin)}
        lines = {each.line for each in frames if _is_position(f"{file}:{each.line}", each)}
        nearest = sorted(sorted(lines, key=lambda each: abs(each - int(line)))[:5])
        hint = f"The nearest lines with ops are {', '.join(map(str, nearest))}." if lines else ""
    elif step := _first_step_with(what, run):
        hint = f"That op first appears at step {step.index}."
    return InputError(f"found nothing to trace for '{what}'", hint or f"Trace {_FORMS}.")
