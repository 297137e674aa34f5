"""Finds the ops of a quantised model that a lowering has left in floats."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mlirinspect.records.origin import Origin
from mlirinspect.run import Run

FUSING_STAGES = ("tosa", "linalg")
"""The passes to these stages can compute a quantised product in integers."""
_STAGES = (*FUSING_STAGES, "stablehlo")
_DEQUANTISER = re.compile(r"dequantize|Dequantize|QLinear")
_PRODUCT = re.compile(
    r"\.(_?conv(olution|\dd|_transpose\dd)|(add|b|badd?b|_int_)?mm|matmul|linear|einsum"
    r"|scaled_dot_product_attention|(QLinear)?(Conv|MatMul)(Transpose|Integer)?|Gemm)\b"
)
_ONLY_MOVES = re.compile(
    r"func\.|tensor\.|.*\.(const|constant|literal|reshape|view|transpose|permute|(un)?squeeze|slice"
    r"|concat\w*|tile|broadcast\w*|clone)\b"
)
_FLOATS, _BYTES, _SUMS = (re.compile(rf"[x<]{each}>") for each in (r"b?f\d+", "[su]?i8", "i32"))


@dataclass(frozen=True)
class Quantisation:
    """How the imported ops of a quantised model are computed at the end of one stage."""

    stage: str
    integer_products: Sequence[Origin]
    """A product is a convolution or a matrix product."""
    float_products: Sequence[Origin]
    other_floats: Sequence[Origin]
    """Ops that only move elements are left out."""


def quantisation_of(run: Run) -> Quantisation | None:
    """Return None unless the model is quantised, and has left the torch dialect."""
    stage = next((step.stage for step in run.steps if step.stage in _STAGES), None)
    steps = [step for step in run.steps if step.stage == stage]
    if not steps or steps[-1].failed or not is_quantised(run.origins):
        return None
    return quantisation_in(steps[-1].ir, steps[-1].stage, run.origins)


def is_quantised(origins: Sequence[Origin]) -> bool:
    return any(_DEQUANTISER.search(each.title) for each in origins)


def quantisation_in(ir: str, stage: str, origins: Sequence[Origin]) -> Quantisation:
    # Here, so that showing a run which is not quantised does not wait for NumPy.
    from mlirinspect.ir.lines.listing import Listing

    listing, lines_of = Listing(ir), defaultdict[int, list[str]](list)
    for op, line, ids in zip(listing.ops, listing.lines, listing.origins, strict=True):
        if op and ids and not _ONLY_MOVES.match(op):
            lines_of[ids[0]].append(line)
    in_integers, in_floats, others = list[Origin](), list[Origin](), list[Origin]()
    for index, lines in sorted(lines_of.items()):
        origin = origins[index]
        is_product = _PRODUCT.search(origin.title)
        if is_product and any(_BYTES.search(each) and _SUMS.search(each) for each in lines):
            in_integers.append(origin)
        elif any(map(_FLOATS.search, lines)) and not _ONLY_MOVES.match(origin.op):
            (in_floats if is_product else others).append(origin)
    return Quantisation(stage, in_integers, in_floats, others)
