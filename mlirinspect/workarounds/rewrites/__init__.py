"""Ways to express one PyTorch op in others, by family of op.

A rewrite is a function of the op's own arguments, and of what else its `Rule` declares. It says
what it cannot do with `require`. It is only a proposal: the compiler and the values judge it, and
an op in it that fails too is rewritten in turn.

The source of each rewrite that is used is copied into `workarounds.py`, with whatever it names. So
these files use nothing but torch and the standard library, and no two define the same name.
"""

from mlirinspect.workarounds.rewrites import (  # noqa: F401
    any_op,
    convolutions,
    gradients,
    indexing,
    matrices,
    pooling,
    reductions,
    resampling,
    scatters,
    sorting,
)
from mlirinspect.workarounds.rewrites.pointwise import (  # noqa: F401
    elementary,
    integers,
    limits,
    quantisation,
    remainders,
    special,
)
from mlirinspect.workarounds.rewrites.registry import DeclaredRewrite, Rank, rewrites_for

__all__ = ["DeclaredRewrite", "Rank", "rewrites_for"]
