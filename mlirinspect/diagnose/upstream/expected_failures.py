"""The end-to-end tests that use an op, and that torch-mlir lists as failing for a back end.

A fix makes some of them pass, and upstream's suite then fails until they are off the lists. The
lists are Python, but are only parsed: one list may include another, and add or remove names.
An edit that depends on PyTorch's version counts as made if it adds, and as not made if it removes.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from mlirinspect.diagnose.upstream.checkout import Checkout
from mlirinspect.records.upstream import ExpectedFailure

_SUITE = "projects/*/python/torch_mlir_e2e_test/test_suite"
_LISTS = f"{_SUITE}/__init__.py", "projects/*/e2e_testing/xfail_sets.py"
_LIST_NAME = re.compile(r"(?!LTC|TORCHDYNAMO)\w+_(?:XFAIL|CRASHING)_SET")
_BLOCK = re.compile(r"\n(?=class |def |@register_test_case)")
_DEFINED = re.compile(r"(?:class|def) (\w+)")
_CALLED = re.compile(r"(?<![\w.])(?!tu\.)([\w.]+)\(|(?<=[)\]])(\.\w+)\(")
_NOT_CODE = re.compile(r'#.*|"""(?s:.*?)"""|@annotate_args\((?s:.*?)(?=def )')
_OPERAND = r"[\w)\]]"
_SYNTAX = {
    "slice": rf"{_OPERAND}\[[^\]\n]*:",
    "select": r"(?<!shape)(?<=[\w)])\[(?:[:.]+, )*-?\d+[,\]]",
    "index": r"(?<!shape)(?<=[\w)])\[(?:[:.]+, )*[a-z_]\w*[,\]](?! =)",
    "neg": r"(?:return |= |\()-[a-z]",
    "bitwise_not": r"~\w",
    **{
        name: f"{_OPERAND} {re.escape(sign)} "
        for name, sign in (
            *(("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/"), ("pow", "**")),
            *(("floor_divide", "//"), ("remainder", "%"), ("matmul", "@")),
            *(("eq", "=="), ("ne", "!="), ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")),
        )
    },
}
"""These ops can be written without their names. Upstream's formatter fixes the spaces."""

Entries = dict[str, tuple[str, int]]
"""A list maps each test to the file and line that name it."""


class EndToEndSuite:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout

    def expected_failures(self, ops: Iterable[str], backend: str) -> tuple[ExpectedFailure, ...]:
        """Ops are named as in `aten.add.Tensor`. The lists of the FX importer come first."""
        lists = [name for name in self._lists if _backend_of(name) == backend]
        lists.sort(key=lambda name: (not name.startswith("FX_"), name.startswith("ONNX_")))
        users = {module for op in ops for module in self._users_of(op)}
        found = {
            place: ExpectedFailure(test, name, self._checkout.cite(*place))
            for name in reversed(lists)
            for test, place in reversed(self._lists[name].items())
            if self._module_of.get(test) in users
        }
        return tuple(
            sorted(found.values(), key=lambda each: (lists.index(each.listed_in), each.test))
        )

    def _users_of(self, op: str) -> Iterator[str]:
        name = op.split(".")[1]
        plain = "" if name in _SYNTAX else _plain(name)
        for module, code in self._modules.items():
            if plain in self._plain_modules[module] and _uses(code, op):
                yield module

    @cached_property
    def _plain_modules(self) -> dict[str, str]:
        return {module: _plain(code) for module, code in self._modules.items()}

    @cached_property
    def _lists(self) -> dict[str, Entries]:
        lists: dict[str, Entries] = defaultdict(dict)
        for path in (each for pattern in _LISTS for each in self._checkout.glob(pattern)):
            for name, value in _assignments(_parsed(self._checkout.read(path))):
                lists[name] = _entries(value, path, lists)
        return {name: each for name, each in lists.items() if _LIST_NAME.fullmatch(name)}

    @cached_property
    def _blocks(self) -> list[str]:
        """The suite is a megabyte of Python, too slow to parse, so it is split at its margin."""
        files = self._checkout.glob(f"{_SUITE}/*.py")
        return [block for path in files for block in _BLOCK.split(self._checkout.read(path))]

    @cached_property
    def _modules(self) -> dict[str, str]:
        """Each class of the suite is mapped to its code."""
        classes = (block for block in self._blocks if block.startswith("class "))
        return {name: _NOT_CODE.sub("", each) for each in classes for name in _first_name(each)}

    @cached_property
    def _module_of(self) -> dict[str, str]:
        """Each test is mapped to the class that its decorator names."""
        return {
            test: module
            for decorator, function in zip(self._blocks, self._blocks[1:], strict=False)
            if decorator.startswith("@")
            for test in _first_name(function)
            for module in re.findall(r"\w+", decorator)
            if module in self._modules
        }


def _first_name(block: str) -> list[str]:
    return [found[1]] if (found := _DEFINED.match(block)) else []


def _backend_of(list_name: str) -> str:
    return next((each for each in ("tosa", "stablehlo") if each.upper() in list_name), "linalg")


def _uses(code: str, op: str) -> bool:
    """`aten.avg_pool2d` may be written as `F.avg_pool2d(`, `x.avg_pool2d(` or `nn.AvgPool2d(`."""
    _, name, *overload = op.split(".")
    if name in _SYNTAX and re.search(_SYNTAX[name], code):
        return True
    if (plain := _plain(name)) not in _plain(code):
        return False
    for call in _CALLED.finditer(code):
        *before, last = (call[1] or call[2]).split(".")
        if before and _plain(last) == plain:
            return True
        if before[-2:] in (["aten", name], ["prims", name]) and [last] == (overload or ["default"]):
            return True
    return False


def _plain(text: str) -> str:
    return text.replace("_", "").lower()


def _parsed(text: str) -> list[ast.stmt]:
    """Parse the Python, or return nothing if it is in the middle of an edit and does not parse."""
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


def _assignments(body: list[ast.stmt], *, is_sure: bool = True) -> Iterator[tuple[str, ast.expr]]:
    for statement in body:
        match statement:
            case ast.If():
                yield from _assignments(statement.body + statement.orelse, is_sure=False)
                continue
            case ast.Assign(targets=[ast.Name(name)], value=value):
                pass
            case ast.AugAssign(target=ast.Name(name) as target):
                value = ast.BinOp(target, statement.op, statement.value)
            case _:
                continue
        if is_sure or not (isinstance(value, ast.BinOp) and isinstance(value.op, ast.Sub)):
            yield name, value


def _entries(value: ast.expr, path: str, lists: dict[str, Entries]) -> Entries:
    match value:
        case ast.Name(name):
            return lists[name]
        case ast.Set(items):
            names = (each for each in items if isinstance(each, ast.Constant))
            return {str(each.value): (path, each.lineno) for each in names}
        case ast.BinOp(left, ast.BitOr(), right):
            return _entries(left, path, lists) | _entries(right, path, lists)
        case ast.BinOp(left, ast.Sub(), right):
            removed = _entries(right, path, lists)
            return {k: v for k, v in _entries(left, path, lists).items() if k not in removed}
    return {}
