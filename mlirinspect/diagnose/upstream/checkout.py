"""A checkout of torch-mlir: its files, and which of them define an op or a pass."""

import os
import re
from functools import cached_property
from pathlib import Path

from mlirinspect.diagnose.upstream.cpp import CppFile
from mlirinspect.diagnose.upstream.history import GitHistory
from mlirinspect.errors import InputError
from mlirinspect.files import decode
from mlirinspect.records.options import StrPath
from mlirinspect.records.upstream import CheckoutLine

VARIABLE = "MLIRINSPECT_TORCH_MLIR"
CONVERSIONS = "lib/Conversion"

_OP = re.compile(r'def\s+[A-Za-z]+_(\w+)\s*:\s*Torch\w*Op\w*<\s*"([\w.]+)"')
_PASS = re.compile(r'def\s+(\w+)\s*:\s*\w*Pass<\s*"([\w-]+)"')
_PASS_CLASS = re.compile(r"public\s+(?:\w+::)*(\w+)Base<")


def chosen_checkout(option: StrPath | None) -> "Checkout | None":
    """The path is never taken from a stored run, which may have come from someone else."""
    if not (path := option or os.environ.get(VARIABLE)):
        return None
    root = Path(path).expanduser()
    if (root / CONVERSIONS).is_dir() and (root / "include/torch-mlir").is_dir():
        return Checkout(root.resolve())
    what = f"has no {CONVERSIONS} and include/torch-mlir" if root.exists() else "does not exist"
    raise InputError(
        f"{path} is not a checkout of torch-mlir: it {what}",
        f"Give {'--torch-mlir' if option else '$' + VARIABLE} the top folder of "
        "`git clone https://github.com/llvm/torch-mlir`. It need not be built.",
    )


class Checkout:
    """Each file is read when it is first needed, and then kept."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.history = GitHistory(root)
        self._texts: dict[str, str] = {}

    def read(self, path: str) -> str:
        """A file that is missing or unreadable counts as empty."""
        if path not in self._texts:
            try:
                self._texts[path] = decode((self.root / path).read_bytes()).replace("\r\n", "\n")
            except OSError:
                self._texts[path] = ""
        return self._texts[path]

    def glob(self, pattern: str) -> list[str]:
        return sorted(each.relative_to(self.root).as_posix() for each in self.root.glob(pattern))

    def cite(self, path: str, line: int | None = None) -> CheckoutLine:
        return CheckoutLine(path, line, self.history.permalink(path, self.read(path), line))

    def cite_offset(self, file: CppFile, offset: int) -> CheckoutLine:
        return self.cite(file.path, file.line_at(offset))

    def class_of(self, op: str) -> str | None:
        """Name the C++ class of an op: `AtenViewOp` for `torch.aten.view`."""
        return self._op_classes.get(op)

    def overloads_of(self, op: str) -> set[str]:
        """Name the classes of an op's overloads, such as `fmod.Tensor` for `fmod.Scalar`."""
        family = op.split(".")[:3]
        return {each for name, each in self._op_classes.items() if name.split(".")[:3] == family}

    @cached_property
    def passes(self) -> dict[str, CppFile]:
        """Each pass that torch-mlir itself defines is mapped to the file of its class."""
        names = dict(_PASS.findall(self._tablegen))
        return {
            names[cpp_class]: file
            for file in self.cpp_files
            if "Base<" in file.text
            for cpp_class in _PASS_CLASS.findall(file.text)
            if cpp_class in names
        }

    def files_of(self, pass_name: str) -> list[CppFile]:
        """List the file of a pass, and the rest of its folder if no other pass shares that."""
        if not (main := self.passes.get(pass_name)):
            return []
        beside = [each for each in self.cpp_files if each.folder == main.folder and each != main]
        return [main, *beside] if set(self.passes.values()).isdisjoint(beside) else [main]

    def files_used_by(self, pass_name: str) -> list[CppFile]:
        """List the files of a pass, with its headers and the utilities that passes share."""
        if not (own := self.files_of(pass_name)):
            return []
        headers = own[0].folder.replace("lib", "include/torch-mlir", 1)
        shared = (f for f in self.cpp_files if f.folder == headers or f.folder.endswith("/Utils"))
        return list(dict.fromkeys([*own, *shared]))

    @cached_property
    def cpp_files(self) -> list[CppFile]:
        patterns = "lib/**/*.cpp", "lib/**/*.h", "include/**/*.h"
        return [CppFile(path, self.read(path)) for each in patterns for path in self.glob(each)]

    @cached_property
    def _op_classes(self) -> dict[str, str]:
        return {f"torch.{op}": cpp_class for cpp_class, op in _OP.findall(self._tablegen)}

    @cached_property
    def _tablegen(self) -> str:
        return "\n".join(map(self.read, self.glob("include/**/*.td")))
