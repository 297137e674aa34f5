"""Hears the patterns of a release build, by patching the compiler in this process.

A pattern that declines an op calls `notifyMatchFailure` with its reason. A release build still
makes that call, but to an empty virtual function, so we put a function of our own in the vtable.
Another one there hears of new ops. And MLIR offers each try of a pattern to the context's action
handler, which has no Python binding, so we write that into the context.

All this depends on local symbols, on the x86-64 calling convention, and on the few offsets below.
Nothing is ever undone. So it is used only in a process that is then thrown away, never for a
verdict, and only after the self-test in `tasks.py`. A wrong offset fails that test or crashes it.
"""

import ctypes
import mmap
from collections.abc import Callable, Mapping
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_bool, c_char_p, c_size_t, c_uint64, c_void_p, py_object
from typing import Any

from torch_mlir import ir

from mlirinspect.toolchain.listening.symbols import Extent, SymbolTable
from mlirinspect.toolchain.listening.trace import OpRef, PatternAttempt, pattern_name

_CONVERSION = "4mlir6detail29ConversionPatternRewriterImpl"
_GREEDY = "12_GLOBAL__N_126GreedyPatternRewriteDriver"
SYMBOLS = {
    "conversion vtable": f"_ZTVN{_CONVERSION}E",
    "conversion declined": f"_ZN{_CONVERSION}18notifyMatchFailure"
    "ENS_8LocationEN4llvm12function_refIFvRNS_10DiagnosticEEEE",
    "conversion inserted": f"_ZN{_CONVERSION}23notifyOperationInserted"
    "EPNS_9OperationENS_9OpBuilder11InsertPointE",
    "greedy vtable": "_ZTVN12_GLOBAL__N_126RegionPatternRewriteDriverE",
    "greedy declined": f"_ZN{_GREEDY}18notifyMatchFailure"
    "EN4mlir8LocationEN4llvm12function_refIFvRNS1_10DiagnosticEEEE",
    "greedy inserted": f"_ZN{_GREEDY}23notifyOperationInserted"
    "EPN4mlir9OperationENS1_9OpBuilder11InsertPointE",
    "ConversionPatternRewriter": "_ZTVN4mlir25ConversionPatternRewriterE",
    "ApplyPatternAction": "_ZTVN4mlir18ApplyPatternActionE",
    "hasActionHandler": "_ZN4mlir11MLIRContext16hasActionHandlerEv",
    "emitRemark": "_ZN4mlir10emitRemarkENS_8LocationE",
    "report": "_ZN4mlir18InFlightDiagnostic6reportEv",
}
_EXPORTED = "mlirContextCreate"
"""The address of this exported function tells where the library is loaded."""
SYMBOLS[_EXPORTED] = _EXPORTED

# Offsets, in words.
_FIRST_METHOD = 2  # In a vtable. This is where an object points.
_PATTERN = 4  # In an ApplyPatternAction.
_DEBUG_NAME = 7  # In a Pattern, which follows the vtable pointer of its RewritePattern.
_REWRITER, _OP, _RESULT = 0, 1, 3  # In the closure of PatternApplicator::matchAndRewrite.
_DIAGNOSTIC = 1  # In an InFlightDiagnostic.


class _StringRef(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))

    def __str__(self) -> str:
        return ctypes.string_at(self.data, self.length).decode() if self.length else ""


def _words(address: int) -> Any:
    return ctypes.cast(address, ctypes.POINTER(c_uint64))


def _call(address: int, *arguments: Any, returns: Any = None) -> Any:
    # It keeps the GIL, which the bindings' diagnostic handler takes for granted.
    return PYFUNCTYPE(returns, *[c_void_p] * len(arguments))(address)(*arguments)


class PatternListener:
    """The listener patches the compiler.

    `attempts` then grows as passes run, and reasons are remarks.
    """

    def __init__(self, context: ir.Context, table: SymbolTable, found: Mapping[str, Extent]):
        self.attempts: list[PatternAttempt] = []
        self.under_way: list[PatternAttempt] = []
        """Attempts nest, since a conversion legalizes a pattern's new ops before it is done."""
        self._table = table
        self._library = ctypes.CDLL(str(table.library))
        self._base = self._exported(_EXPORTED) - found[_EXPORTED].offset
        self._at = {name: self._base + each.offset for name, each in found.items()}
        self._callbacks: list[object] = []
        self._names: dict[int, str] = {}
        for driver in ("conversion", "greedy"):
            self._patch_listener(driver, found[f"{driver} vtable"].size // 8)
        self._set_action_handler(context)

    def _patch_listener(self, driver: str, slots: int) -> None:
        def declined(_: int, location: int, write_reason: int, closure: int) -> None:
            remark = (c_uint64 * 128)()
            _call(self._at["emitRemark"], remark, location)
            _call(write_reason, closure, ctypes.addressof(remark) + 8 * _DIAGNOSTIC)
            _call(self._at["report"], remark)

        def inserted(listener: int, op: int, moved_from: int | None, position: int) -> None:
            if self.under_way and not moved_from:
                self.under_way[-1].made.append(self._op_at(op))
            _call(self._at[f"{driver} inserted"], listener, op, moved_from, position)

        vtable = self._at[f"{driver} vtable"]
        page = vtable - vtable % mmap.PAGESIZE
        writable = mmap.PROT_READ | mmap.PROT_WRITE
        _call(self._exported("mprotect"), page, vtable + 8 * slots - page, writable)
        for method in (declined, inserted):
            slot = _words(vtable)[:slots].index(self._at[f"{driver} {method.__name__}"])
            _words(vtable)[slot] = self._pointer_to(method, arguments=4)

    def _set_action_handler(self, context: ir.Context) -> None:
        def is_looked_at(word: int) -> bool:
            fake = (c_uint64 * 64)()
            fake[word] = 1
            pointer = ctypes.pointer(c_void_p(ctypes.addressof(fake)))
            return bool(_call(self._at["hasActionHandler"], pointer, returns=c_bool))

        # A std::function ends in a word that is 0 if it is empty, and then the function to call.
        word = next(filter(is_looked_at, range(64)))
        unwrap = PYFUNCTYPE(c_void_p, py_object, c_char_p)
        name = b"torch_mlir.ir.Context._CAPIPtr"
        address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(context._CAPIPtr, name)
        state = _words(_words(address)[0])
        state[word] = state[word + 1] = self._pointer_to(self._handle_action, arguments=3)

    def _handle_action(self, _: int, function_ref: int, action: int) -> None:
        perform, closure = _words(function_ref)[:2]
        if not self._is_a(action, "ApplyPatternAction"):
            _call(perform, closure)
            return
        captured = _words(closure)
        attempt = PatternAttempt(
            self._op_at(_words(captured[_OP])[0]),
            self._name_of(_words(action)[_PATTERN]),
            in_conversion=self._is_a(captured[_REWRITER], "ConversionPatternRewriter"),
        )
        self.attempts.append(attempt)
        self.under_way.append(attempt)
        _call(perform, closure)
        self.under_way.pop().applied = c_bool.from_address(captured[_RESULT]).value

    def _is_a(self, instance: int, cpp_class: str) -> bool:
        return bool(_words(instance)[0] == self._at[cpp_class] + 8 * _FIRST_METHOD)

    def _op_at(self, op: int) -> OpRef:
        name = _call(self._exported("mlirOperationGetName"), op, returns=c_void_p)
        return OpRef(str(_call(self._exported("mlirIdentifierStr"), name, returns=_StringRef)), op)

    def _name_of(self, pattern: int) -> str:
        """A generated pattern has no name, and nor has ONNX's, but their vtables have."""
        if name := str(_StringRef.from_address(pattern + 8 * _DEBUG_NAME)):
            return pattern_name(name)
        vtable = _words(pattern)[-1] - 8 * _FIRST_METHOD
        if vtable not in self._names:
            mangled = self._table.name_at(vtable - self._base).removeprefix("_ZTV").encode()
            plain = _call(self._exported("__cxa_demangle"), mangled, 0, 0, 0, returns=c_char_p)
            self._names[vtable] = pattern_name((plain or b"").decode())
        return self._names[vtable]

    def _exported(self, function: str) -> int:
        return ctypes.cast(self._library[function], c_void_p).value or 0

    def _pointer_to(self, function: Callable[..., None], *, arguments: int) -> int:
        self._callbacks.append(callback := CFUNCTYPE(None, *[c_void_p] * arguments)(function))
        return ctypes.cast(callback, c_void_p).value or 0
