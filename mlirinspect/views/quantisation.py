"""Which ops of a quantised model remain in floats, worded once."""

from collections import Counter
from collections.abc import Sequence

from mlirinspect.records.origin import Origin
from mlirinspect.run import Run
from mlirinspect.views.floats_left import Quantisation, quantisation_of
from mlirinspect.wording import in_layer, joined

_MOST_PLACES = 4


def float_lines(run: Run) -> tuple[str, ...]:
    """The first line is on the products, and the others list what is in floats."""
    if not (found := quantisation_of(run)):
        return ()
    places = Counter(map(_place, found.float_products))
    listed = [f"{count} {place}" for place, count in places.items()][:_MOST_PLACES]
    if hidden := sum(list(places.values())[_MOST_PLACES:]):
        listed.append(f"and {hidden} more")
    if found.other_floats:
        listed.append(f"{'also ' * bool(places)}in floats: {_tally(found.other_floats)}")
    return _on_products(found), *listed


def _on_products(found: Quantisation) -> str:
    floats = len(found.float_products)
    total, where = floats + len(found.integer_products), "floats:" if floats else "integers"
    if not total:
        return "the model has no convolution or matrix product"
    if total == 1:
        return f"at {found.stage}, the one convolution or matrix product is in {where}"
    verb = "is" if floats == 1 else "are"
    products = f"{floats or total} of {total} convolutions and matrix products"
    return f"at {found.stage}, {products} {verb} in {where}"


def _place(origin: Origin) -> str:
    line = f" at {origin.position}" if origin.file else ""
    return f"{_short(origin)}{line}{in_layer(origin.module)}"


def _tally(origins: Sequence[Origin]) -> str:
    counts = Counter(map(_short, origins)).most_common()
    return joined([f"{count} {name}" for name, count in counts])


def _short(origin: Origin) -> str:
    """The short name of `torch.aten.mul.Tensor` is "mul"."""
    parts = (origin.operator or origin.op).split(".")
    return parts[2] if parts[0] == "torch" and parts[2:] else parts[-1]
