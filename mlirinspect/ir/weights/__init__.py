"""Keeps the user's numbers out of what is shared.

A model's import says which ops are weights, in `Origin.is_weight`. `stand_ins` makes a twin of the
module with values from `made_up`, repros are cut from that twin, and `masking` hides whatever a
real snapshot does not share with the twin's. IR that came as IR has only the rule of `bare_ir`.
"""

from mlirinspect.ir.weights.bare_ir import elide_weights, holds_weights, with_noise, with_ones

__all__ = ["elide_weights", "holds_weights", "with_noise", "with_ones"]
