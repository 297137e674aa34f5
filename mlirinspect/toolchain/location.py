"""Where a compiler is, and the toolchain that drives it there."""

from dataclasses import dataclass
from typing import Self

from mlirinspect.errors import InputError
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.records.options import Options
from mlirinspect.toolchain.base import Toolchain
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.opt.program import chosen_opt, find_opt
from mlirinspect.toolchain.opt.with_wheel import OptWithWheel


@dataclass(frozen=True)
class CompilerLocation:
    """Toolchains of different locations share nothing, so two releases can work side by side."""

    python: Interpreter = OWN_PYTHON
    """This Python loads torch-mlir's bindings."""
    program: str | None = None
    """If the user names a program like `mlir-opt`, it runs the passes in their place."""
    then_wheel: bool = False

    @classmethod
    def of(cls, options: Options) -> Self:
        program, then_wheel = chosen_opt(options.get("opt")), options.get("then_wheel", False)
        if then_wheel and not program:
            raise InputError("--then-wheel goes only with --opt", "Leave it out.")
        return cls(program=program, then_wheel=then_wheel)

    def open(self) -> Toolchain:
        if self.program:
            return OptWithWheel(find_opt(self.program), self.python, then_wheel=self.then_wheel)
        return Bindings(self.python)


def open_toolchain(options: Options) -> Toolchain:
    return CompilerLocation.of(options).open()
