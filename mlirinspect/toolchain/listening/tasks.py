"""What runs inside a worker that is then thrown away. `wheel.py` is the other end."""

import platform
import sys
from collections.abc import Iterator, Sequence

from torch_mlir import ir

from mlirinspect.records.pipeline import DECOMPOSING_PASS, Pass
from mlirinspect.toolchain.bindings.context import context
from mlirinspect.toolchain.bindings.modules import to_diagnostic
from mlirinspect.toolchain.bindings.tasks import handling, load, pass_manager
from mlirinspect.toolchain.listening.hooks import SYMBOLS, PatternListener
from mlirinspect.toolchain.listening.symbols import Extent, SymbolTable
from mlirinspect.toolchain.listening.trace import Deaf, PassTrace
from mlirinspect.toolchain.opt.program import native_libraries

# For each driver: a pass, an op that it rewrites, and then one that it declines with a reason.
_SELF_TEST = {
    Pass("tosa-to-linalg", anchors=("func.func",)): """
        func.func @f(%x: tensor<2xf32>, %y: tensor<*xf32>) {
          %0 = tosa.tanh %x : (tensor<2xf32>) -> tensor<2xf32>
          %1 = tosa.exp %y : (tensor<*xf32>) -> tensor<*xf32>
          return
        }""",
    Pass(DECOMPOSING_PASS, anchors=("func.func",)): """
        !t = !torch.vtensor<[2],f32>
        func.func @f(%x: !t, %n: !torch.list<int>) -> !t {
          %0 = torch.aten.square %x : !t -> !t
          %1 = torch.aten.roll %0, %n, %n : !t, !torch.list<int>, !torch.list<int> -> !t
          return %1 : !t
        }""",
}
Targets = tuple[SymbolTable, dict[str, Extent]]

_hooks: PatternListener | None = None
_works = False


def find_targets() -> Iterator[Targets]:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Deaf("a release build of torch-mlir tells them only on Linux for x86-64")
    library = max(native_libraries(), key=lambda each: each.stat().st_size)
    if not (table := SymbolTable.of(library)):
        raise Deaf(f"{library.name} is stripped")
    found = {name: extent for name, symbol in SYMBOLS.items() if (extent := table.find(symbol))}
    if found.keys() != SYMBOLS.keys():
        raise Deaf(f"{library.name} lacks a symbol that listening needs")
    yield table, found


def listen(targets: Targets, source: str, passes: Sequence[Pass]) -> Iterator[bool | PassTrace]:
    """Yield whether this process, once patched, passes the self-test, and if so the traces."""
    global _hooks, _works
    if not _hooks:
        context().enable_multithreading(False)
        context().allow_unregistered_dialects = True
        _hooks = PatternListener(context(), *targets)
        _works = all(_passes_self_test(_hooks, *each) for each in _SELF_TEST.items())
    yield _works
    if _works:
        yield from _traces(_hooks, source, passes)


def _traces(hooks: PatternListener, source: str, passes: Sequence[Pass]) -> Iterator[PassTrace]:
    def hear(reported: ir.Diagnostic) -> bool:
        if hooks.under_way and reported.severity != ir.DiagnosticSeverity.WARNING:
            hooks.under_way[-1].said.append(to_diagnostic(reported).message)
        return True

    module = load(source)
    for each in passes:
        hooks.attempts.clear()
        failed = False
        with handling(hear):
            try:
                pass_manager(each).run(module.operation)
            except ir.MLIRError:
                failed = True
        yield PassTrace(each, tuple(hooks.attempts), failed)
        if failed:
            return


def _passes_self_test(hooks: PatternListener, tried: Pass, source: str) -> bool:
    """The listener must hear one op rewritten and one declined. Only a conversion then fails."""
    [trace] = _traces(hooks, source, [tried])
    heard = {
        (each.applied, bool(each.made), bool(each.said), each.in_conversion)
        for each in trace.attempts
        if each.pattern and each.op.name in source
    }
    return heard >= {(True, True, False, trace.failed), (False, False, True, trace.failed)}
