"""The only place where passes run, and never in the user's process."""

from mlirinspect.toolchain.base import Form, InvalidIR, LabelledOp, Outcome, PassResult, Toolchain
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.expansion import UnknownPass
from mlirinspect.toolchain.location import CompilerLocation, open_toolchain
from mlirinspect.toolchain.opt.program import bundled_opt, chosen_opt, find_opt
from mlirinspect.toolchain.opt.with_wheel import OptWithWheel

__all__ = [
    "Bindings",
    "CompilerLocation",
    "Form",
    "InvalidIR",
    "LabelledOp",
    "OptWithWheel",
    "Outcome",
    "PassResult",
    "Toolchain",
    "UnknownPass",
    "bundled_opt",
    "chosen_opt",
    "find_opt",
    "open_toolchain",
]
