"""Finds the file where an op's missing pattern belongs, and the patterns of other passes."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from mlirinspect.diagnose.upstream.checkout import Checkout
from mlirinspect.diagnose.upstream.cpp import CppFile
from mlirinspect.records.pipeline import DECOMPOSING_PASS
from mlirinspect.records.upstream import CheckoutLine

_FROM_TORCH = re.compile(r"convert-torch-to-\w+")
_ONNX_PASS = "convert-torch-onnx-to-torch"
_ONNX_FILE = re.compile(r"DefaultDomain(\w)to(\w)\.cpp")
_OP_GENERATOR = "p*/**/torch_ods_gen.py"
_ATEN_CLASS = re.compile(r"Aten\w+Op\b")
_FORMS_OF_LOWERING = (
    # A pattern of its own, or a specialisation of a shared one.
    r"Pattern<\s*OP\s*>\s*\{|public\s+\w+<\s*OP\b|template\s*<>[^(]*<\s*OP\s*>::",
    # A branch of a pattern that takes many ops.
    r"(?:dyn_cast|isa)<\s*OP\s*>\(\s*\*?op\s*\)",
    # A template that is only instantiated for it.
    r"INSERT_\w+\(\s*OP\b|\.\s*add\w*<\s*\w+<\s*OP\b|addPattern\w*<\s*\w+<\s*OP\b",
    r"isa<[^<>()]*\bOP\b[^<>()]*>\(\s*\*?op\s*\)",
)
"""The first form that a pass has is the one that shows best how it lowers the op."""


def lowerings_of(op: str, checkout: Checkout) -> dict[str, CheckoutLine]:
    """Find the op's pattern in each conversion from the torch dialect, and its decomposition."""
    if not (op_class := checkout.class_of(op)):
        return {}
    passes = [*filter(_FROM_TORCH.fullmatch, checkout.passes), DECOMPOSING_PASS]
    found = {name: _lowering_in(name, op_class, checkout) for name in passes}
    return {name: line for name, line in found.items() if line}


def _lowering_in(pass_name: str, op_class: str, checkout: Checkout) -> CheckoutLine | None:
    files = [each for each in checkout.files_of(pass_name) if op_class in each.text]
    for form in _FORMS_OF_LOWERING:
        lowering = re.compile(form.replace("OP", rf"(?:\w+::)*(?:{op_class})"))
        for file in files:
            for mention in re.finditer(rf"{op_class}\b", file.code):
                start = file.statement_start(mention.start())
                if lowering.search(file.code, start, _end_of_head(file, mention.end())):
                    return checkout.cite_offset(file, mention.start())
    return None


def _end_of_head(file: CppFile, offset: int) -> int:
    end = re.compile("[{;]|$").search(file.code, offset)
    return end.end() if end else offset


def home_of_operator(operator: str, checkout: Checkout) -> CheckoutLine | None:
    """An ONNX operator needs a converter. A PyTorch one must first become an op of the dialect."""
    dialect, _, name = operator.partition(".")
    if dialect == "onnx":
        for file in checkout.files_of(_ONNX_PASS):
            if (letters := _ONNX_FILE.search(file.path)) and letters[1] <= name[:1] <= letters[2]:
                return checkout.cite(file.path)
    elif name.startswith(("aten.", "prim.", "prims.", "quantized.", "torchvision.")):
        return next(map(checkout.cite, checkout.glob(_OP_GENERATOR)), None)
    return None


def home_of_op(
    op: str, passes: Sequence[str], elsewhere: Sequence[CheckoutLine], checkout: Checkout
) -> CheckoutLine | None:
    """Choose among the files of the conversions in `passes`.

    The best one lowers another overload of the op. The next best has the name of the file in which
    another back end lowers it, such as `Pooling.cpp`. Otherwise it is the one with the most ops.
    """
    conversions = list(filter(_FROM_TORCH.fullmatch, passes))
    files = [each for name in conversions for each in checkout.files_of(name)]
    if not (files and checkout.class_of(op)):
        return None
    for overload in sorted(checkout.overloads_of(op)):
        for name in conversions:
            if lowering := _lowering_in(name, overload, checkout):
                return checkout.cite(lowering.file)
    names = {PurePosixPath(each.file).name for each in elsewhere}

    def fitness(file: CppFile) -> tuple[bool, int]:
        return PurePosixPath(file.path).name in names, len(set(_ATEN_CLASS.findall(file.text)))

    return checkout.cite(max(files, key=fitness).path)
