"""Finds `mlir-opt`-like programs, and asks them what they are."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from mlirinspect.errors import InputError, SetupError
from mlirinspect.process import Limits, run_program
from mlirinspect.process.interpreter import OWN_PYTHON, Interpreter
from mlirinspect.records.options import StrPath
from mlirinspect.records.origin import with_public_paths
from mlirinspect.wording import first_line


@dataclass(frozen=True)
class Opt:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def binaries(self) -> list[Path]:
        """With BUILD_SHARED_LIBS, a rebuilt pass changes a library and leaves the program be."""
        program = self.path.resolve()
        libraries = _shared_libraries(program.parent) + _shared_libraries(program.parent / "../lib")
        return [program, *(each for each in libraries if re.search("MLIR|IREE", each.name))]

    @cached_property
    def versions(self) -> dict[str, str]:
        """Ask for the program's LLVM version and build type, such as "debug with assertions"."""
        banner, found = self._ask("--version"), {}
        if llvm := re.search(r"LLVM version (\S+)", banner):
            found["llvm"] = llvm[1]
        if build := re.search(r"(\w+) build( with assertions)?\.", banner):
            found["build"] = build[1].lower() + (build[2] or "")
        return found

    @cached_property
    def passes(self) -> frozenset[str]:
        """Named pipelines count as passes too."""
        listed = self._help.partition("Passes:")[2]
        return frozenset(re.findall(r"^ {6}--([\w-]+)", listed, re.MULTILINE))

    @cached_property
    def flags(self) -> frozenset[str]:
        return frozenset(re.findall(r"^ {2}(--[\w-]+)", self._help, re.MULTILINE))

    @property
    def has_debug_log(self) -> bool:
        """Only a build with assertions has `--debug-only`."""
        return "--debug-only" in self.flags

    def require_working(self) -> None:
        """Raise InputError if the program refuses everything, as it does given an unknown flag."""
        if self._complaint:
            message = f"{self.name} fails even on an empty module: {self._complaint}"
            raise InputError(message, "The source is not at fault. Check the program's flags.")

    @cached_property
    def _complaint(self) -> str:
        finished = run_program([str(self.path)], Limits(seconds=60), stdin=b"module {}")
        said = first_line(with_public_paths(finished.stderr)) or finished.ending.description
        return said if finished.ending.status else ""

    @cached_property
    def _help(self) -> str:
        return self._ask("--help-hidden")

    def _ask(self, flag: str) -> str:
        finished = run_program([str(self.path), flag], Limits(seconds=60))
        if finished.ending.kind or finished.ending.status in (126, 127):
            cause = first_line(finished.stderr) or finished.ending.description
            raise SetupError(f"{self.path} does not start: {cause}", "Build or install it again.")
        return finished.stdout.decode(errors="replace")


def chosen_opt(option: StrPath | None) -> str | None:
    """The program is never taken from a stored run, which may have come from someone else."""
    return os.fspath(option) if option else os.environ.get("MLIRINSPECT_OPT")


def find_opt(program: str) -> Opt:
    opt = find_program(program)
    for flag in ("--pass-pipeline", "--dump-pass-pipeline", "--emit-bytecode"):
        if flag not in opt.flags:
            hint = "--opt takes a program that is built like mlir-opt, on LLVM 16 or later."
            raise InputError(f"{program} has no {flag} option", hint)
    return opt


def find_program(program: str) -> Opt:
    """Find a program by its path, or by its name on the PATH or in this Python's environment."""
    folders = os.pathsep.join((os.environ.get("PATH", ""), str(Path(sys.executable).parent)))
    path = Path(program).expanduser()
    found = shutil.which(os.path.expanduser(program), path=folders)  # noqa: PTH111
    if not found and path.is_file() and os.access(path, os.X_OK):
        found = str(path)
    if not found:
        what = "is not an executable program" if path.exists() else "does not exist"
        hint = "Give --opt or MLIRINSPECT_OPT a program such as build/bin/torch-mlir-opt."
        raise InputError(f"{program} {what}", hint)
    return Opt(_behind_launcher(Path(found).absolute()))


def _behind_launcher(program: Path) -> Path:
    """A wheel's command is a Python script: slow to start, and of no use to a debugger."""
    with program.open("rb") as stream:
        if not re.match(rb"#!.*python", stream.readline(500)):
            return program
    for package in ("*", "*/*"):
        pattern = f"lib/python*/site-packages/{package}/_mlir_libs/{program.name}"
        for native in program.resolve().parent.parent.glob(pattern):
            return native
    return program


@cache
def torch_mlir_folder(python: Interpreter = OWN_PYTHON) -> Path | None:
    """Find where that Python loads the bindings from: the wheel, or a build on PYTHONPATH."""
    if python == OWN_PYTHON:
        spec = importlib.util.find_spec("torch_mlir")
        places = list((spec and spec.submodule_search_locations) or ())
    else:
        command = python.running("import torch_mlir; print(*torch_mlir.__path__, sep='\\n')")
        finished = run_program(command, Limits(), environment=dict(python.environment))
        places = os.fsdecode(finished.stdout).splitlines()
    folders = map(Path, places)
    return next((folder for folder in folders if (folder / "_mlir_libs").is_dir()), None)


def native_libraries(python: Interpreter = OWN_PYTHON) -> list[Path]:
    """List the shared libraries that hold the bindings' passes."""
    package = torch_mlir_folder(python)
    return _shared_libraries(package / "_mlir_libs") if package else []


def _shared_libraries(folder: Path) -> list[Path]:
    suffixes = {".so", ".dylib", ".dll", ".pyd"}
    return [each for each in folder.glob("*") if suffixes & set(each.suffixes) and each.is_file()]


def torch_mlir_version(python: Interpreter = OWN_PYTHON) -> str:
    """A build that shadows the wheel does not get the wheel's version."""
    if not (folder := torch_mlir_folder(python)):
        return "not installed"
    installed = importlib.metadata.distributions(name="torch-mlir", path=[str(folder.parent)])
    return next((each.version for each in installed), "own build")


@cache
def bundled(python: Interpreter = OWN_PYTHON) -> Opt | None:
    """Find the bindings' own `torch-mlir-opt`. It prints backtraces, but lacks upstream passes."""
    if not (package := torch_mlir_folder(python)):
        return None
    places = [package / "_mlir_libs"]
    if "python_packages" in package.parts:
        # A build tree keeps its programs in bin/, some levels above.
        places += [parent / "bin" for parent in package.parents[:5]]
    found = shutil.which("torch-mlir-opt", path=os.pathsep.join(map(str, places)))
    return Opt(Path(found)) if found else None


def bundled_opt() -> Path | None:
    opt = bundled()
    return opt.path if opt else None
