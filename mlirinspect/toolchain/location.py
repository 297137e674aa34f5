"""Where a compiler is, and the toolchain that drives it there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mlirinspect.errors import InputError
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.records.iree_flags import read_flags
from mlirinspect.records.options import Options, given
from mlirinspect.records.pipeline import Pipeline
from mlirinspect.toolchain.base import Toolchain
from mlirinspect.toolchain.bindings.toolchain import Bindings
from mlirinspect.toolchain.iree.installation import COMPILE, Installation
from mlirinspect.toolchain.iree.toolchain import Iree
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
    is_iree: bool = False
    """IREE runs the pipeline's phases. Then `program` is the user's own `iree-compile`."""
    iree_packages: Path | None = None
    """`pip install --target` put another release of IREE's compiler and runtime here."""
    typed_flags: tuple[str, ...] = ()
    """The user gave these flags of IREE's to this very command, so they may name programs."""

    @classmethod
    def of(cls, options: Options, pipeline: Pipeline | None = None) -> Self:
        program, then_wheel = chosen_opt(options.get("opt")), options.get("then_wheel", False)
        if then_wheel and not program:
            raise InputError("--then-wheel goes only with --opt", "Leave it out.")
        if not (pipeline and pipeline.has_phases):
            return cls(program=program, then_wheel=then_wheel)
        # $MLIRINSPECT_OPT is most likely there for the other pipelines.
        is_for_iree = options.get("opt") or COMPILE in Path(program or "").name
        typed = read_flags(str(given(options).get("iree_flags", "")))
        return cls(program=program if is_for_iree else None, is_iree=True, typed_flags=typed)

    def open(self) -> Toolchain:
        if self.is_iree:
            own = self.program and Installation.of_program(self.program)
            installation = own or Installation.of_packages(self.iree_packages)
            return Iree(installation, self.python, self.typed_flags)
        if self.program:
            return OptWithWheel(find_opt(self.program), self.python, then_wheel=self.then_wheel)
        return Bindings(self.python)


def open_toolchain(options: Options, pipeline: Pipeline | None = None) -> Toolchain:
    return CompilerLocation.of(options, pipeline).open()
