"""Says where an export or an import went wrong, however deep in PyTorch the error was raised."""

import contextlib
import inspect
import linecache
import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import torch
import torch_mlir

from mlirinspect.importing.obstacles import Obstacle
from mlirinspect.importing.provenance import PythonPlace
from mlirinspect.importing.result import import_failure
from mlirinspect.pytorch.failures import causes
from mlirinspect.pytorch.failures.causes import ImportCause
from mlirinspect.pytorch.internals import OpOverload
from mlirinspect.pytorch.nodes import place_of
from mlirinspect.records.failure import Failure
from mlirinspect.wording import joined

Stack = Sequence[tuple[FrameType, int]]
"""A stack has live frames with their lines, outermost first."""

_MACHINERY = (
    *torch.__path__,
    *torch_mlir.__path__,
    str(Path(__file__).parents[2]),
    contextlib.__file__,
    "<",
)
_DATA_DEPENDENT = re.compile(
    r"GuardOnDataDependent|DataDependentOutput|Data-dependent branching|data-dependent expression"
)
_NO_FAKE_KERNEL = re.compile(
    r"no fake impl registered for <CustomOpDef\((\w+)::(\w+)"
    r"|UnsupportedOperatorException: (?!aten)(\w+)\.(\w+)"
    r"|(?!aten)\b(\w+)::(\w+)[\w.]*: attempted to run this operator with Meta tensors"
)
_PHASES = {
    "import": {"import_stateless_graph", "import_program", "import_frozen_program"},
    "decomposition": {"run_decompositions"},
    "export": {"export"},
}
"""A phase is known by the functions that it begins with."""
_MOST_NAMES = 6


def obstacle_of(error: BaseException, model: Any = None) -> Obstacle:
    """`model` is the module that was being exported, which names the layers."""
    stack = list(traceback.walk_tb(error.__traceback__))
    nodes = [each for each in _locals(stack, "node") if isinstance(each, torch.fx.Node)]
    node = next((each for each in reversed(nodes) if place_of(each).frames), None)
    place = place_of(node) if node else _place_of_error(error, model)
    known = _known_cause(error, stack, place)
    cause = known or causes.unknown(_phase_of(stack) or "export", has_line=bool(place.frames))
    targets = [node.target] if node else list(_locals(stack, "func"))
    ops = (str(each) for each in targets if isinstance(each, OpOverload))
    op = next((f"torch.{each.removesuffix('.default')}" for each in ops), "the model")
    failure = replace(import_failure(error), has_graph=_phase_of(stack) == "import")
    found = obstacle(cause, failure, place if place.frames else _forward(model), op)
    return replace(found, is_understood=known is not None)


def is_of_the_model(error: BaseException) -> bool:
    """Tell whether the export or import raised the error, and not a check of the arguments."""
    return _phase_of(list(traceback.walk_tb(error.__traceback__))) is not None


def obstacle(cause: ImportCause, failure: Failure, place: PythonPlace, op: str = "") -> Obstacle:
    return Obstacle(cause.op or op, replace(failure, cause=cause.cause, remedy=cause.remedy), place)


def place_in(stack: Stack, model: Any) -> PythonPlace:
    """Find the model's own lines in a stack, and the innermost layer that they belong to."""
    layers = model.named_modules() if isinstance(model, torch.nn.Module) else ()
    names = {id(layer): name for name, layer in layers}
    inside = [names[id(each)] for each in _locals(stack, "self") if id(each) in names]
    lines = ((frame.f_code.co_filename, line) for frame, line in stack)
    return PythonPlace(_own(lines), inside[-1] if inside else None)


def data_dependent(stack: Stack, place: PythonPlace, said: str = "") -> ImportCause:
    line = linecache.getline(*place.frames[0]).strip() if place.frames else ""
    is_truth_test = "guard_bool" in functions_in(stack) or "Data-dependent branching" in said
    return causes.data_dependent(line, is_truth_test=is_truth_test)


def functions_in(stack: Stack) -> set[str]:
    return {frame.f_code.co_name for frame, _ in stack}


def buffers_named(names: Sequence[str]) -> str:
    shown, more = list(names[:_MOST_NAMES]), len(names) - _MOST_NAMES
    listed = joined([*shown, f"{more} more"] if more > 0 else shown)
    return f"the buffer{'s' * (len(names) > 1)} {listed}"


def _own(lines: Iterable[tuple[str, int]]) -> tuple[tuple[str, int], ...]:
    own = (each for each in lines if not each[0].startswith(_MACHINERY))
    return tuple(reversed(list(own)))


def _locals(stack: Stack, name: str) -> Iterator[Any]:
    return (frame.f_locals[name] for frame, _ in stack if name in frame.f_locals)


def _place_of_error(error: BaseException, model: Any) -> PythonPlace:
    cause: BaseException | None = error
    while cause:
        # Errors of dynamo carry the user's stack apart from their own.
        if traced := getattr(cause, "real_stack", None):
            return PythonPlace(_own((each.filename, each.lineno) for each in traced))
        if (place := place_in(list(traceback.walk_tb(cause.__traceback__)), model)).frames:
            return place
        cause = cause.__cause__ or cause.__context__
    return PythonPlace()


def _forward(model: Any) -> PythonPlace:
    forward: Any = getattr(type(model), "forward", None)
    code = getattr(inspect.unwrap(forward), "__code__", None)
    return (
        PythonPlace(_own([(code.co_filename, code.co_firstlineno)]), "") if code else PythonPlace()
    )


def _known_cause(error: BaseException, stack: Stack, place: PythonPlace) -> ImportCause | None:
    said = f"{type(error).__name__}: {error}"
    if found := _NO_FAKE_KERNEL.search(said):
        return causes.no_fake_kernel(".".join(filter(None, found.groups())))
    if _DATA_DEPENDENT.search(said):
        return data_dependent(stack, place, said)
    if "Constraints violated" in said:
        return causes.restricted_dimension(None)
    if found := re.search(r"Higher-order operation '(\w+)' not implemented", said):
        return causes.unsupported_control_flow(found[1])
    if "Could not find state mapping for buffer" in said:
        signature = list(_locals(stack, "prog"))[-1].graph_signature
        return causes.non_persistent(buffers_named(signature.non_persistent_buffers))
    if re.search(r"Heterogeneous lists .* got <class 'torch\.", said):
        return causes.WEIGHT_IN_A_LIST
    if "Store of a mutation to" in said:
        return causes.buffer_write(list(_locals(stack, "info"))[-1].input_spec.target)
    if isinstance(error, KeyError) and error.args and isinstance(error.args[0], torch.dtype):
        return causes.unsupported_dtype(str(error))
    if ".numpy() is not supported" in said:
        return causes.NUMPY
    return causes.UNKNOWN_OUTPUT if "in output, which is not a known type" in said else None


def _phase_of(stack: Stack) -> str | None:
    functions = functions_in(stack)
    return next((phase for phase, entries in _PHASES.items() if functions & entries), None)
