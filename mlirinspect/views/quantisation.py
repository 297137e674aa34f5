"""Which ops of a quantised model remain in floats, worded once."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mlirinspect.compare.quantisation import Quantisation, quantisation_of
from mlirinspect.records.origin import Origin
from mlirinspect.run import Run
from mlirinspect.wording import in_layer, joined

_MOST_PLACES = 4


def float_lines(run: Run) -> tuple[str, ...]:
    """The first line is on the products, and the others list what is in floats."""
    if not (found := quantisation_of(run)):
        return ()
    lines = [_on_products(found), *map(_place, found.float_products[:_MOST_PLACES])]
    if hidden := found.float_products[_MOST_PLACES:]:
        lines.append(f"and {len(hidden)} more")
    if found.other_floats:
        lines.append(
            f"{'also in' if found.float_products else 'in'} floats: {_tally(found.other_floats)}"
        )
    return tuple(lines)


def _on_products(found: Quantisation) -> str:
    floats, total = len(found.float_products), len([*found.float_products, *found.integer_products])
    if not total:
        return "the model has no convolution or matrix product"
    what = "convolutions and matrix products" if total > 1 else "convolution or matrix product"
    where = "in floats:" if floats else "in integers"
    count = floats or total
    return f"at {found.stage}, {count} of {total} {what} {'are' if count > 1 else 'is'} {where}"


def _place(origin: Origin) -> str:
    line = f" at {origin.position}" if origin.file else ""
    return f"{_short(origin)}{line}{in_layer(origin.module)}"


def _tally(origins: Sequence[Origin]) -> str:
    counts: Iterable[tuple[str, int]] = Counter(map(_short, origins)).most_common()
    return joined([f"{count} {name}" for name, count in counts])


def _short(origin: Origin) -> str:
    """The short name of `torch.aten.mul.Tensor` is "mul"."""
    parts = (origin.operator or origin.op).split(".")
    return parts[2] if parts[0] == "torch" and parts[2:] else parts[-1]
