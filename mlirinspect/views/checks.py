"""What a check was tried on, worded once."""

from collections.abc import Iterable

from mlirinspect.records.values import Check, Range, Tried
from mlirinspect.wording import counted, joined

_MOST_INPUTS = 3


def tried_on(check: Check) -> str:
    """Say it in a line, as in "the example and 3 generated inputs, with ids from 0 to 999"."""
    generated = [each for each in check.tried_on if each.generated]
    if not generated:
        return "the example only" if check.tried_on else ""
    sets = f"{counted(len(generated), 'set')} of generated inputs"
    line = f"the example and {sets}" if len(generated) < len(check.tried_on) else sets
    details = _ranges(generated) + ["other sizes"] * any(
        each.name == "other sizes" for each in generated
    )
    line += f", with {joined(details)}" * bool(details)
    if unstable := sum(each.unstable for each in generated):
        line += f"; the model's own rounding decides {counted(unstable, 'value')}"
    return line


def counterexample(check: Check) -> str:
    """Describe the generated inputs on which the model went wrong, if it did so on any."""
    if not check.counterexample:
        return ""
    last = check.tried_on[-1]
    ranges = _ranges([last])
    return f"{last.name}, with {joined(ranges)}" if ranges else last.name


def _ranges(sets: Iterable[Tried]) -> list[str]:
    spans: dict[str, Range] = {}
    for name, (low, high) in (pair for each in sets for pair in each.ranges.items()):
        least, most = spans.get(name, (low, high))
        spans[name] = min(low, least), max(high, most)
    said = [f"{name} from {_number(low)} to {_number(high)}" for name, (low, high) in spans.items()]
    if len(said) > _MOST_INPUTS + 1:
        return [*said[:_MOST_INPUTS], f"{len(said) - _MOST_INPUTS} more inputs"]
    return said


def _number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
