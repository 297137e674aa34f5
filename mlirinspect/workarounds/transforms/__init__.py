"""Workarounds that change a program as a whole. `workarounds.py` gets a copy of those it uses.

As with a rewrite, the first line of a docstring says what the user's code is replaced with. And as
there, these files use nothing but torch and the standard library, and no two define the same name.
"""

from mlirinspect.workarounds.transforms.complex_numbers import complex_as_pairs
from mlirinspect.workarounds.transforms.control_flow import both_branches, unrolled_loops
from mlirinspect.workarounds.transforms.interface import (
    complex_interface_as_pairs,
    scalar_interface_as_tensors,
    with_static_sizes,
    without_frozen_arguments,
    without_none_results,
)
from mlirinspect.workarounds.transforms.programs import (
    functional,
    listed_weights_as_copies,
    without_effects,
)
from mlirinspect.workarounds.transforms.registry import TRANSFORMS, Transform, assumptions_of
from mlirinspect.workarounds.transforms.scalars import scalars_as_tensors
from mlirinspect.workarounds.transforms.selections import selections_as_masks

__all__ = [
    "TRANSFORMS",
    "Transform",
    "assumptions_of",
    "both_branches",
    "complex_as_pairs",
    "complex_interface_as_pairs",
    "functional",
    "listed_weights_as_copies",
    "scalar_interface_as_tensors",
    "scalars_as_tensors",
    "selections_as_masks",
    "unrolled_loops",
    "with_static_sizes",
    "without_effects",
    "without_frozen_arguments",
    "without_none_results",
]
