"""Finds IREE's programs: in the installed package, in another release, or in the user's build."""

import importlib.util
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlirinspect.errors import InputError, SetupError
from mlirinspect.process import Limits, run_program
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.toolchain.opt.program import Opt, find_program

COMPILE = "iree-compile"
INSTALL_HINT = "Install IREE with: pip install iree-base-compiler iree-base-runtime"

_COMPILER_FOLDER, _RUNTIME_FOLDER = "compiler/_mlir_libs", "_runtime_libs"


@dataclass(frozen=True)
class Installation:
    compiler: Opt
    packages: Path | None = None
    """`pip install --target` put a release into this folder. None stands for our own Python's."""
    is_own_build: bool = False

    @classmethod
    def of_packages(cls, packages: Path | None = None) -> "Installation":
        if not (found := _program_in(packages, _COMPILER_FOLDER, COMPILE)):
            if packages:
                raise SetupError(f"{packages} holds no {COMPILE}", "Install that release again.")
            raise SetupError("the iree pipeline needs IREE, which is not installed", INSTALL_HINT)
        return cls(Opt(found), packages)

    @classmethod
    def of_program(cls, program: str) -> "Installation":
        """Use the user's own `iree-compile`. The runtime is still the one that Python finds."""
        compiler = find_program(program)
        if "--compile-to" not in compiler.flags:
            hint = f"With this pipeline, --opt takes a build of {COMPILE}."
            raise InputError(f"{program} has no --compile-to option", hint)
        return cls(compiler, is_own_build=True)

    @cached_property
    def opt(self) -> Opt | None:
        """`iree-opt` reads and prints IR that has IREE's own dialects."""
        found = shutil.which("iree-opt", path=self.compiler.path.parent)
        return Opt(Path(found)) if found else None

    @property
    def run_module(self) -> Path | None:
        return _program_in(self.packages, _RUNTIME_FOLDER, "iree-run-module")

    @property
    def python(self) -> Interpreter:
        """This Python imports the release's runtime."""
        return Interpreter.with_packages(self.packages) if self.packages else OWN_PYTHON

    @cached_property
    def version(self) -> str:
        """Give the release and its commit, as IREE's tracker asks for them."""
        banner = run_program([str(self.compiler.path), "--version"], Limits()).stdout.decode()
        found = re.search(r"IREE compiler version (.+)", banner)
        return found[1].strip() if found else "own build"


def _program_in(packages: Path | None, folder: str, name: str) -> Path | None:
    """The commands that pip installs are Python scripts, which take longer than a small compile."""
    if packages:
        roots = [packages.absolute() / "iree"]
    else:
        spec = importlib.util.find_spec("iree")
        roots = list(map(Path, (spec and spec.submodule_search_locations) or ()))
    found = (shutil.which(name, path=root / folder) for root in roots)
    return next((Path(each) for each in found if each), None)
