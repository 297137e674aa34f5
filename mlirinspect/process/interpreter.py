"""A Python that child processes are started with."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Interpreter:
    """By default this is the Python that runs us. Any other must be able to import mlirinspect."""

    executable: str = sys.executable
    environment: tuple[tuple[str, str], ...] = ()
    """These variables are set on top of ours, as PYTHONPATH is for another release of a package."""

    @classmethod
    def with_packages(cls, folder: Path) -> "Interpreter":
        """This Python finds what `pip install --target` put into a folder before all else."""
        path = filter(None, (str(folder.absolute()), os.environ.get("PYTHONPATH")))
        return cls(environment=(("PYTHONPATH", os.pathsep.join(path)),))

    def running(self, code: str, *arguments: str) -> list[str]:
        # -P keeps the user's files in the working directory from shadowing our imports.
        return [self.executable, "-P", "-c", code, *arguments]


OWN_PYTHON = Interpreter()
