"""The steps that make TOSA's narrowing to 32 bits safe, and its result readable by other tools.

This file imports only NumPy and torch-mlir, so that a script can carry a copy of it.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

_WIDE_ELEMENT = re.compile(r"[x<,]s?([if])64>")
_WIDE = {"i": np.int64, "f": np.float64}
_NARROW = {"i": np.int32, "f": np.float32}
_RESOURCE = re.compile(r'dense_resource<"?([^">]+)')
_BLOB = re.compile(r'\{-#.*?: "0x[0-9A-F]{8}([0-9A-F]*)"', re.DOTALL)
_TORCH_CONSTANTS = "torch.constant.int", "torch.constant.float", "torch.vtensor.literal"
_TOSA_CONSTANTS = "tosa.const", "arith.constant"
# The end of a slice is no element. Bounds keep their 64 bits, and are judged in TOSA.
_NOT_TORCH_ARITHMETIC = re.compile(r"slice|clamp|hardtanh|minimum|maximum")
_UPPER_BOUNDS, _LOWER_BOUNDS = ("tosa.minimum", "max_val"), ("tosa.maximum", "min_val")


def verify_constants_fit(module: Any, state: Any) -> None:
    """Fail at the first op that computes with a 64-bit constant that 32 bits cannot hold.

    TOSA's narrowing would saturate the constant in silence. This runs on torch ops too, since
    their conversion to TOSA already takes some constants through 32 bits.
    """
    for op in _walk(module):
        for role, values in _wide_constants_of(op):
            if not _fits(values, role):
                narrow = f"{values.dtype.kind}32"
                op.location.emit_error(f"'{op.name}' op has a constant that does not fit {narrow}")
                state.signal_pass_failure()
                return


def narrow_resources(module: Any, state: Any) -> None:
    """Give each 64-bit `dense_resource` a 32-bit one of its own, and a cast back to 64 bits.

    TOSA's narrowing rewrites a blob in place, which breaks every other constant that shares it,
    and it refuses a placeholder that has no blob. It folds the cast away.
    """
    for op in _walk(module):
        kind = op.name == "tosa.const" and _wide_kind(op.result.type)
        name = kind and _resource_name(op.attributes["values"])
        if not (kind and name):
            continue
        narrow = ir.RankedTensorType.get(op.result.type.shape, ir.Type.parse(f"{kind}32"))
        if (values := _values_of(op, kind)) is None:
            resource = ir.Attribute.parse(f'dense_resource<"{name}"> : {narrow}')
        else:
            with np.errstate(over="ignore"):
                data = _saturated(values).astype(_NARROW[kind])
            resource = ir.DenseResourceElementsAttr.get_from_buffer(data, name, narrow)
        with op.location, ir.InsertionPoint(op):
            constant = ir.Operation.create("tosa.const", [narrow], attributes={"values": resource})
            cast = ir.Operation.create("tosa.cast", [op.result.type], [constant.result])
        op.result.replace_all_uses_with(cast.result)
        op.erase()


def drop_unparsable_attributes(module: Any, state: Any) -> None:
    """Remove the module's attributes that MLIR prints but cannot parse, as text or bytecode.

    A TOSA target without extensions is one: it prints as `extensions = []`.
    """
    for name in list(module.attributes):
        try:
            with module.context.attach_diagnostic_handler(lambda _: True):
                ir.Attribute.parse(str(module.attributes[name]))
        except ir.MLIRError:
            del module.attributes[name]


PASSES = {
    "mlirinspect-verify-constants-fit": verify_constants_fit,
    "mlirinspect-narrow-resources": narrow_resources,
    "mlirinspect-drop-unparsable-attributes": drop_unparsable_attributes,
}


def pass_manager(name: str, context: ir.Context) -> PassManager:
    """Return a pass manager that runs one of `PASSES` on a module."""

    def run(module: Any, state: Any) -> None:
        with context, module.location:
            PASSES[name](module, state)

    manager = PassManager("builtin.module", context)
    manager.add(run, name)
    return manager


def _walk(module: Any) -> list[Any]:
    ops = []

    def visit(op: Any) -> ir.WalkResult:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return ops


def _wide_constants_of(op: Any) -> Iterator[tuple[str, Any]]:
    """Yield the values of each one, after the name of the op or attribute that takes them."""
    if op.name == "tosa.clamp" and (kind := _wide_kind(op.result.type)):
        for bound in ("min_val", "max_val"):
            yield bound, np.array([op.attributes[bound].value], _WIDE[kind])
    for operand in op.operands:
        if not isinstance(operand.owner, ir.Block):
            constant = operand.owner.operation
            kind = _kind_to_check(constant, op)
            if kind and (values := _values_of(constant, kind)) is not None:
                yield op.name, values


def _kind_to_check(constant: Any, user: Any) -> str | None:
    """Return "i" or "f" if the user needs the constant as a 64-bit number of that kind."""
    if constant.name in _TOSA_CONSTANTS:
        kind = _wide_kind(constant.result.type)
        # A cast to a smaller type would lose as much of a float without any narrowing.
        return None if kind == "f" and user.name == "tosa.cast" else kind
    if constant.name not in _TORCH_CONSTANTS or _NOT_TORCH_ARITHMETIC.search(user.name):
        return None
    scalar_kinds = {"!torch.int": "i", "!torch.float": "f"}
    kind = scalar_kinds.get(str(constant.result.type)) or _wide_kind(constant.result.type)
    return kind if any(_wide_kind(each.type) == kind for each in user.results) else None


def _wide_kind(type_: ir.Type) -> str | None:
    element = _WIDE_ELEMENT.search(str(type_))
    return element[1] if element else None


def _resource_name(attribute: Any) -> str | None:
    is_dense = isinstance(attribute, ir.DenseElementsAttr)
    resource = None if is_dense else _RESOURCE.match(str(attribute))
    return resource[1] if resource else None


def _values_of(constant: Any, kind: str) -> Any:
    """Return a flat array, or None for a placeholder without data."""
    attribute = constant.attributes["values" if constant.name == "tosa.const" else "value"]
    if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr):
        return np.array([attribute.value], _WIDE[kind])
    if isinstance(attribute, ir.DenseElementsAttr):
        values = [attribute.get_splat_value().value] if attribute.is_splat else attribute
        return np.array(values, _WIDE[kind]).reshape(-1)
    # The bindings cannot read a blob, but an op that stands alone is printed with its own.
    blob = _BLOB.search(constant.clone(ip=False).operation.get_asm())
    return np.frombuffer(bytes.fromhex(blob[1]), _WIDE[kind]) if blob else None


def _saturated(values: Any) -> Any:
    return values.clip(-(2**31), 2**31 - 1) if values.dtype.kind == "i" else values


def _fits(values: Any, role: str) -> bool:
    """A float fits if it is only rounded. A bound that no 32-bit number passes fits as well."""
    kind = values.dtype.kind
    limits = np.iinfo(np.int32) if kind == "i" else np.finfo(np.float32)
    if role in _UPPER_BOUNDS:
        values = np.minimum(values, limits.max)
    if role in _LOWER_BOUNDS:
        values = np.maximum(values, limits.min)
    if kind == "i":
        return bool((_saturated(values) == values).all())
    with np.errstate(over="ignore"):
        narrowed = values.astype(np.float32)
    return bool(np.allclose(narrowed, values, rtol=2.0**-23, atol=0, equal_nan=True))
