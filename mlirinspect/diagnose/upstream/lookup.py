"""Adds to a blocker all that a checkout says about it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Self

from mlirinspect.diagnose.upstream.checkout import Checkout, chosen_checkout
from mlirinspect.diagnose.upstream.expected_failures import EndToEndSuite
from mlirinspect.diagnose.upstream.missing_patterns import (
    home_of_op,
    home_of_operator,
    lowerings_of,
)
from mlirinspect.diagnose.upstream.reasons import ReasonFinder, RefusedOp
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.options import Options
from mlirinspect.records.pipeline import Pass
from mlirinspect.records.upstream import Upstream

_BACKEND = re.compile(r"(?:convert-torch|torch-backend)-to-(tosa|linalg|stablehlo)")
_PYTORCH_OP = re.compile(r"(?:torch\.)?((?:aten|prims)\.\w+(?:\.\w+)?)")
_OPERATOR = "torch.operator"
_SCALAR_PASS = "convert-torch-to-arith"


class Lookup:
    """One look-up serves many blockers, and answers each question once."""

    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self._locate = cache(ReasonFinder(checkout).located)
        self._missing_pattern = cache(partial(_missing_pattern, checkout))
        self._failures = cache(EndToEndSuite(checkout).expected_failures)

    @classmethod
    def of(cls, options: Options) -> Self | None:
        """There is a look-up only if the options or the environment name a checkout."""
        checkout = chosen_checkout(options.get("torch_mlir"))
        return cls(checkout) if checkout else None

    def add_to(self, blocker: Blocker, passes: Sequence[Pass], caveat: str | None) -> Blocker:
        """`passes` are the run's. `caveat` says how the checkout may differ from the compiler."""
        operators = (each.operator for each in blocker.origins[:1] if blocker.op == _OPERATOR)
        culprit = RefusedOp(
            blocker.op,
            next(operators, None) or "",
            tuple(each.name for each in passes if each.stage == blocker.failure.stage),
            is_scalar=bool(blocker.types) and "tensor" not in blocker.types,
        )
        reasons = blocker.reasons and tuple(self._locate(r, culprit) for r in blocker.reasons)
        upstream = self._missing_pattern(culprit) if reasons == () else Upstream()
        backend = _BACKEND.search(" ".join(each.name for each in passes))
        failures = self._failures(_pytorch_ops(blocker), backend[1]) if backend else ()
        if caveat and (reasons is not None or failures):
            upstream = replace(upstream, caveats=(caveat, *upstream.caveats))
        head = self.checkout.history.head
        upstream = replace(upstream, commit=head.hash if head else None, expected_failures=failures)
        return replace(blocker, reasons=reasons, upstream=upstream)


def _missing_pattern(checkout: Checkout, culprit: RefusedOp) -> Upstream:
    """A checkout that is newer than the compiler may have the pattern already."""
    op, operator, passes, is_scalar = culprit
    lowerings = lowerings_of(operator or op, checkout)
    if operator and checkout.class_of(operator):
        newer = f"The checkout has the op {operator}, which the compiler lacks."
    elif own := [name for name in lowerings if name in passes]:
        newer = f"The checkout has a pattern in {own[0]}, which the compiler did not try."
    elif operator:
        return Upstream(belongs_in=home_of_operator(operator, checkout))
    else:
        fitting = [_SCALAR_PASS] if is_scalar and _SCALAR_PASS in passes else passes
        home = home_of_op(op, fitting, list(lowerings.values()), checkout)
        return Upstream(belongs_in=home, lowerings=lowerings)
    return Upstream(caveats=(newer,), lowerings=lowerings)


def _pytorch_ops(blocker: Blocker) -> frozenset[str]:
    """A test may use the culprit itself, or any op that the model's became on the way to it."""
    names = [blocker.op]
    for origin in blocker.origins[:1]:
        names += [origin.operator or origin.op, *origin.decompositions]
    found = filter(None, map(_PYTORCH_OP.fullmatch, names))
    return frozenset(re.sub(r"[._](?:default|hacked_twin)$", "", each[1]) for each in found)
