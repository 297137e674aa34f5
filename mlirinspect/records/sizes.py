"""A dynamic dimension that `fix` serves with one static function for each of some sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mlirinspect.errors import InputError
from mlirinspect.wording import joined

Padding = tuple[tuple[int, int, int], ...]
"""Each is the number of a result, an axis whose size depended on data, and the size it has now."""
WantedSizes = Mapping[str, Sequence[int]] | Sequence[str] | str
"""Sizes are given by the name of their dimension, or as text such as `seq=16,64`."""
Axes = tuple[tuple[int, ...], ...]

_MOST_SIZES = 32
_LARGEST_SIZE = 2**20


@dataclass(frozen=True)
class Sizes:
    dimension: str
    values: tuple[int, ...]
    """The sizes are in rising order, as their functions are in the module."""
    pads: bool = False
    """Zero padding up to the next size was shown to give the original's results."""
    why_not_padded: str = ""
    input_axes: Axes = ()
    """For each input that has dimensions, these of its axes have the size."""
    output_axes: Axes = ()
    """For each output that has dimensions, these of its axes are cut back after padding."""

    @classmethod
    def of(cls, wanted: WantedSizes) -> Self | None:
        if isinstance(wanted, Mapping):
            wanted = [f"{name}={str(sizes).strip('[(,)]')}" for name, sizes in wanted.items()]
        if not (texts := [wanted] if isinstance(wanted, str) else list(wanted)):
            return None
        if len(texts) > 1:
            hint = "Add --allow static to give the other dimensions the example's sizes."
            raise InputError("--sizes serves one dimension", hint)
        name, _, listed = map(str.strip, texts[0].rpartition("="))
        try:
            values = sorted({int(each) for each in listed.replace(",", " ").split()})
        except ValueError:
            values = []
        if not (name and values and 0 < values[0] <= values[-1] <= _LARGEST_SIZE):
            hint = f"Write DIM=SIZE,SIZE with whole numbers from 1 to {_LARGEST_SIZE}: seq=16,64"
            raise InputError(f"cannot read --sizes '{texts[0]}'", hint)
        if len(values) > _MOST_SIZES:
            hint = "Where padding is right, a few sizes serve every length."
            raise InputError(f"--sizes takes {_MOST_SIZES} sizes at most", hint)
        return cls(name, tuple(values))

    @property
    def option(self) -> str:
        return f"{self.dimension}={','.join(map(str, self.values))}"

    @property
    def served(self) -> str:
        """Word the sizes that are served, as in "seq up to 64" or "seq of 16 and 64"."""
        if self.pads:
            return f"{self.dimension} up to {self.values[-1]}"
        return f"{self.dimension} of {joined([str(each) for each in self.values])}"
