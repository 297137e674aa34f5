"""The options that `check` has beyond the shared ones. `fix` has some of them too."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from mlirinspect.errors import InputError
from mlirinspect.records.values import Range

Ranges = Mapping[str, Range] | Sequence[str] | str
"""Ranges are given by the names of inputs, or as text such as `ids=0:999`."""


@dataclass(frozen=True)
class CheckRequest:
    rtol: float | None = None
    atol: float | None = None
    ranges: Mapping[str, Range] = field(default_factory=dict)
    example_only: bool = False

    @classmethod
    def of(
        cls,
        rtol: float | None = None,
        atol: float | None = None,
        range: Ranges = (),
        example_only: bool = False,
    ) -> Self:
        for name, value in (("rtol", rtol), ("atol", atol)):
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"--{name} must be a number of 0 or more, not {value}")
        if isinstance(range, Mapping):
            range = [f"{name}={':'.join(map(str, ends))}" for name, ends in range.items()]
        ranges = dict(map(_parse_range, [range] if isinstance(range, str) else range))
        rtol, atol = (None if each is None else float(each) for each in (rtol, atol))
        return cls(rtol, atol, ranges, example_only)

    @property
    def options(self) -> dict[str, Any]:
        """Give those arguments of `of` that differ from its defaults."""
        ranges = [f"{name}={low}:{high}" for name, (low, high) in self.ranges.items()]
        given = {
            "rtol": self.rtol,
            "atol": self.atol,
            "range": ranges or None,
            "example_only": self.example_only or None,
        }
        return {name: value for name, value in given.items() if value is not None}


def _parse_range(text: str) -> tuple[str, Range]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = map(float, ends.split(":"))
    except ValueError:
        low = high = math.nan
    if not (name.strip() and -math.inf < low <= high < math.inf):
        hint = "Write INPUT=LOW:HIGH with two finite numbers, the lower one first: ids=0:999"
        raise InputError(f"cannot read --range '{text}'", hint)
    return name.strip(), (_as_written(low), _as_written(high))


def _as_written(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**63 else number
