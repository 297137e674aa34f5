"""Makes a function of each distinct op of a model, and compiles those.

The layers of a model repeat, so its thousands of ops are mostly the same few dozen. Two ops share
a kernel if they differ only in the values that they take from the rest of the model.
"""

import math
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, field

from torch_mlir import ir

from mlirinspect.ir.arrays import Array
from mlirinspect.records.pipeline import Pass
from mlirinspect.runtime.jit.calling import Function
from mlirinspect.runtime.jit.engine import functions_of, lower

_ELEMENTS_WORTH_OPTIMISING = 1 << 24
"""Optimising a kernel takes LLVM about as long as it saves on this many elements."""
_GUESSED_SIZE = 32


@dataclass
class Kernel:
    op: ir.Operation
    inputs: list[ir.Value]
    included: list[ir.Operation]
    uses: int = 0
    function: Function = field(init=False)

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        return self.function(operands)

    @property
    def opt_level(self) -> int:
        shapes = (getattr(each.type, "shape", ()) for each in (*self.inputs, *self.op.results))
        sizes = (math.prod(n if n >= 0 else _GUESSED_SIZE for n in shape) for shape in shapes)
        return 2 if self.uses * max(sizes, default=0) >= _ELEMENTS_WORTH_OPTIMISING else 0


class Kernels:
    def __init__(self, symbols: Sequence[ir.Operation]) -> None:
        """`symbols` are the globals and the other functions that the ops may refer to."""
        self._symbols = symbols
        self._known: dict[Hashable, Kernel] = {}

    def add(self, op: ir.Operation) -> tuple[Kernel, list[ir.Value]]:
        """Return the op's kernel, and the values that it must be called with."""
        outline = _Outline()
        kernel = self._known.setdefault(
            outline.of(op), Kernel(op, outline.inputs, outline.included)
        )
        kernel.uses += 1
        return kernel, outline.inputs

    def compile(self, passes: Sequence[Pass]) -> Generator[Pass, None, None]:
        """Yield each pass as it begins. This may raise CannotCompile."""
        levels: dict[int, list[Kernel]] = {}
        for kernel in self._known.values():
            levels.setdefault(kernel.opt_level, []).append(kernel)
        for level, kernels in levels.items():
            with kernels[0].op.context, ir.Location.unknown():
                module = ir.Module.create()
                with ir.InsertionPoint(module.body):
                    for each in self._symbols:
                        each.clone()
                    named = ((f"kernel.{n}", each) for n, each in enumerate(kernels))
                    types = {name: _define(name, each) for name, each in named}
            yield from lower(module, passes)
            functions = functions_of(module, types, opt_level=level, borrows=True)
            for kernel, function in zip(kernels, functions, strict=True):
                kernel.function = function


class _Outline:
    """An outline describes an op without its values' names, and collects its outside inputs."""

    def __init__(self) -> None:
        self.inputs: list[ir.Value] = []
        self.included: list[ir.Operation] = []
        self._numbers: dict[ir.Value, int] = {}

    def of(self, op: ir.Operation) -> Hashable:
        operands = tuple(map(self._used, op.operands))
        blocks = tuple(
            (self._defined(block.arguments), *map(self.of, block.operations))
            for region in op.regions
            for block in region.blocks
        )
        attributes = tuple(op.attributes.items())
        return op.operation.name, attributes, operands, blocks, self._defined(op.results)

    def _used(self, value: ir.Value) -> Hashable:
        if value in self._numbers:
            return self._numbers[value]
        if _belongs_in_the_kernel(value):
            described = self.of(value.owner)
            self.included.append(value.owner.operation)
            return described
        self.inputs.append(value)
        return self._defined([value])

    def _defined(self, values: Sequence[ir.Value]) -> Hashable:
        types = []
        for value in values:
            self._numbers[value] = len(self._numbers)
            types.append(value.type)
        return tuple(types)


def _belongs_in_the_kernel(value: ir.Value) -> bool:
    """Tell whether this is a scalar constant or an empty tensor, which need not be passed in."""
    name = getattr(value.owner, "name", "")
    return name == "tensor.empty" or (
        name.endswith(".constant") and not hasattr(value.type, "shape")
    )


def _define(name: str, kernel: Kernel) -> ir.FunctionType:
    arguments = [each.type for each in kernel.inputs]
    type_ = ir.FunctionType.get(arguments, [each.type for each in kernel.op.results])
    read_only = ir.DictAttr.get({"bufferization.writable": ir.BoolAttr.get(False)})
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "function_type": ir.TypeAttr.get(type_),
        "arg_attrs": ir.ArrayAttr.get(
            [read_only if hasattr(each, "shape") else ir.DictAttr.get() for each in arguments]
        ),
        # Or else LLVM would compile it twice: once more inside the wrapper that we call.
        "no_inline": ir.UnitAttr.get(),
    }
    function = ir.Operation.create("func.func", attributes=attributes, regions=1)
    block = function.regions[0].blocks.append(*arguments)
    twins = dict(zip(kernel.inputs, block.arguments, strict=True))

    def rewire(op: ir.Operation) -> ir.WalkResult:
        for place, operand in enumerate(op.operands):
            op.operands[place] = twins.get(operand, operand)
        return ir.WalkResult.ADVANCE

    with ir.InsertionPoint(block):
        for op in (*kernel.included, kernel.op):
            clone = op.clone().operation
            clone.walk(rewire)
            twins |= zip(op.results, clone.results, strict=True)
        ir.Operation.create("func.return", operands=list(clone.results))
    return type_
