"""Gets the levels inside a quantised model out of its compiled code.

The model is compiled a second time, with each quantiser's levels as further results. Only a
`TieBreaker` reads them, as hints, so the verdict is still on the model as the user compiles it.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from mlirinspect.diagnose.engine import Engine
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, dtype_of, is_inexact, with_sign_of
from mlirinspect.ir.functions import replace_op, returned, with_signature
from mlirinspect.ir.generic import parse_generic
from mlirinspect.ir.model import Op, Value
from mlirinspect.ir.printer import print_generic
from mlirinspect.records.pipeline import Pass
from mlirinspect.reference.program import Program
from mlirinspect.runtime import Executable, Execution

_QUANTISER = re.compile(r"(?<!de)quantize_per|onnx\.QuantizeLinear|int_repr")
_CASTS = ("torch.aten.to.dtype", "torch.aten._to_copy", "torch.prims.convert_element_type")


@contextlib.contextmanager
def compiled_with_levels(
    engine: Engine,
    program: Program,
    source: Path | str,
    passes: Sequence[Pass],
    seconds: float,
    checkpoint: tuple[int, Path] | None = None,
) -> Iterator[Executable]:
    """Compile a model so that each execution has `levels`, which are compiled only if asked for.

    `source` is the model's file, or its text in generic form. A checkpoint has the IR after some of
    the passes, with their number.
    """
    done, start = checkpoint or (0, source)
    with contextlib.ExitStack() as stack:
        executable = stack.enter_context(engine.compiled(start, passes[done:], seconds))

        @cache
        def compiled() -> Executable:
            # A toolchain holds one compiled model at a time.
            toolchain = stack.enter_context(engine.toolchain.clone())
            whole = (
                Program(parse_generic(source))
                if isinstance(source, str)
                else load_program(source, toolchain, engine.limits, weights=True)
            )
            module = whole.module
            for function in whole.graph.functions:
                if not roles.attribute(function, "sym_visibility"):
                    results = [*returned(function), *_levels_in(function)]
                    module = replace_op(module, function, with_signature(function, None, results))
            text = print_generic(module)
            return stack.enter_context(
                engine.runtime.compile(toolchain, text, passes, engine.limits, seconds)
            )

        def execute(inputs: Sequence[Array]) -> Execution:
            return replace(
                executable(inputs), levels=partial(_levels_for, inputs, program, compiled)
            )

        yield execute if _levels_in(program.function) else executable


def _levels_for(
    inputs: Sequence[Array], program: Program, compiled: Callable[[], Executable]
) -> Sequence[Array]:
    levels = (compiled()(inputs).outputs or ())[len(program.results) :]
    dtypes = (dtype_of(each.type) for each in _levels_in(program.function))
    return list(map(with_sign_of, dtypes, levels))


def _levels_in(function: Op) -> list[Value]:
    """List what quantisers make. A workaround may have turned one into a rounding and a cast."""
    ops = list(function.children)
    rounds = any(op.name == "torch.aten.round" for op in ops)
    makers = (op for op in ops if _QUANTISER.search(roles.title(op)) or (rounds and _truncates(op)))
    return [op.results[0] for op in makers if dtype_of(op.results[0].type)]


def _truncates(op: Op) -> bool:
    dtypes = [dtype_of(each.type) for each in (*op.operands[:1], *op.results[:1])]
    return op.name in _CASTS and [x is not None and is_inexact(x) for x in dtypes] == [True, False]
