"""Which toolchain the options ask for."""

from mlirinspect.errors import InputError
from mlirinspect.records.options import Options
from mlirinspect.toolchain.base import Toolchain
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.opt.program import chosen_opt, find_opt
from mlirinspect.toolchain.opt.with_wheel import OptWithWheel


def open_toolchain(options: Options) -> Toolchain:
    then_wheel = options.get("then_wheel", False)
    if program := chosen_opt(options.get("opt")):
        return OptWithWheel(find_opt(program), then_wheel=then_wheel)
    if then_wheel:
        raise InputError("--then-wheel goes only with --opt", "Leave it out.")
    return Bindings()
