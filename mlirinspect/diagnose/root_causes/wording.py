"""Says what property some inputs have, and what was tried in its place."""

from collections.abc import Iterable, Sequence

from mlirinspect.ir.arrays import dtype_of
from mlirinspect.records.pipeline.target import FLOAT_PROFILE
from mlirinspect.wording import joined

_MOST_NAMES = 4


def scalars(names: Sequence[str]) -> str:
    what = "is a scalar" if len(names) == 1 else "are scalars"
    return f"{_listed(names)} {what} in the signature"


def dynamic(axes: Iterable[tuple[str, int]]) -> str:
    """Word a cause as in "dimension 1 of input_ids and attention_mask is dynamic"."""
    dimensions: dict[str, list[str]] = {}
    for name, dimension in axes:
        dimensions.setdefault(name, []).append(str(dimension))
    first, *others = dimensions.values()
    names = _listed(list(dimensions))
    if any(each != first for each in others):
        return f"{names} have dynamic dimensions"
    if len(first) == 1:
        return f"dimension {first[0]} of {names} is dynamic"
    return f"dimensions {joined(first)} of {names} are dynamic"


def sizes(values: Iterable[int]) -> str:
    return f"{_listed([str(each) for each in dict.fromkeys(values)])} there"


def dtype(names: Sequence[str], old: str, new: str, *, weights: bool) -> tuple[str, str]:
    name = old if dtype_of(old) is None else dtype_of(old)
    finding = f"{_listed(names)} {'is' if len(names) == 1 else 'are'} {name}"
    return finding, f"{dtype_of(new)} there{' and in any weights' if weights else ''}"


def features(lacking: Sequence[str]) -> tuple[str, str]:
    names = joined(lacking)
    if FLOAT_PROFILE in lacking:
        return "the model computes in floats, which the target has no profile for", f"{names} added"
    return f"the model needs {names}, which the target lacks", "that added"


def _listed(words: Sequence[str]) -> str:
    shown = words[: _MOST_NAMES - 1]
    return joined(
        words if len(words) <= _MOST_NAMES else [*shown, f"{len(words) - len(shown)} more"]
    )
