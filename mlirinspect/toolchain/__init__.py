"""The only place where passes run, and never in the user's process."""

from mlirinspect.toolchain.base import Form, InvalidIR, LabelledOp, Outcome, PassResult, Toolchain
from mlirinspect.toolchain.bindings import Bindings, bundled_opt

__all__ = [
    "Bindings",
    "Form",
    "InvalidIR",
    "LabelledOp",
    "Outcome",
    "PassResult",
    "Toolchain",
    "bundled_opt",
]
