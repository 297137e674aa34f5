"""Hides the numbers that passes have computed from a model's weights.

A pass may fold a weight into anything: a cast or a reciprocal of it, a scalar, an op's attribute.
No rule tells such a number from a constant of the model's code, but an experiment does. The same
passes run on a twin with made-up weights, and a number that the twin's IR lacks came from a weight.

    real:   %cst = arith.constant 8.125977e-01 : f32
    twin:   %cst = arith.constant 6.402344e-01 : f32
    shared: %cst = arith.constant 9.900000e+01 : f32

The result is valid IR with the real one's ops and types. A tensor becomes a resource without data.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

from mlirinspect.ir.lexer import FINAL_LOCATION, NAME, STRING
from mlirinspect.records.failure import Diagnostic, Failure

STAND_IN = 99
_IN_A_MESSAGE = "%weight"
"""A failure's signature drops a value's name, just as it drops the number that this hides."""
_NUMBER = r"-?(?:0x[0-9A-F]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"
_TOKEN = re.compile(
    rf"""(?P<tensor>dense<[^>\n]*+>?+)(?!\ :\ vector<)
       | {STRING} | (?:tensor|memref|vector|array)<[^<>:]*> | \bloc\(.*
       | (?<![\w#^@.$%-])(?P<number>{_NUMBER})(?![\w.])""",
    re.VERBOSE,
)
_TELLS_NOTHING = re.compile(r"(?:dense<)?(?:-?[01](?:\.0*(?:e[-+]0+)?)?|true|false)?>?")
_NAMED_BY_VALUE = re.compile(rf"%(?:c|int|float|idx)-?\d(?:{NAME})?")
_PRINTED_TENSOR = re.compile(
    r"\b(tensor|array)\((?:[\[\],\s]*(?:[-+]?(?:\d[\d.e+j-]*|\.\.\.|nan|inf)|True|False))+\]*"
)


class Mask:
    """One mask serves all steps of a run, so that a hidden constant keeps its name."""

    def __init__(self) -> None:
        self._tensors: dict[str, str] = defaultdict(lambda: f"elided_{len(self._tensors)}")
        self._names: dict[str, str] = defaultdict(lambda: f"%weight_{len(self._names)}")
        self.has_changed_numbers = False

    @property
    def has_hidden_any(self) -> bool:
        return self.has_changed_numbers or bool(self._tensors)

    def snapshot(self, real: str, twin: str) -> str:
        """Only the lines that differ are searched, which keeps chance matches rare too."""
        lines, others = _lines_of(real), _lines_of(twin)
        suspects = set(lines).difference(others)
        public = _tokens_in("\n".join(set(others).difference(lines)))
        if not _tokens_in("\n".join(suspects)) - public:
            return real

        def hide(token: re.Match[str]) -> str:
            if token["tensor"]:
                return f"dense_resource<{self._tensors[token[0]]}>"
            self.has_changed_numbers = True
            # The printer names a constant after its value, as in %c77_i32.
            if name := _NAMED_BY_VALUE.match(token.string.lstrip()):
                renamed[name[0]] = self._names[name[0]]
            return str(STAND_IN) if token[0].lstrip("-").isdecimal() else f"{STAND_IN:e}"

        renamed: dict[str, str] = {}
        masked = "\n".join(
            _masked(line, public, hide) if bare in suspects else line
            for line, bare in zip(real.split("\n"), lines, strict=True)
        )
        return _NAMED_BY_VALUE.sub(lambda use: renamed.get(use[0], use[0]), masked)


def masked_message(message: str, twin: str = "") -> str:
    """Hide the numbers that the twin's messages lack. Without a twin, that is all of them."""
    return _masked(
        _NAMED_BY_VALUE.sub(lambda name: name[0] if name[0] in twin else _IN_A_MESSAGE, message),
        _tokens_in(twin),
        lambda token: "dense_resource<elided>" if token["tensor"] else _IN_A_MESSAGE,
    )


def masked_diagnostic(said: Diagnostic, twin: str) -> Diagnostic:
    notes = tuple(masked_message(each, twin) for each in said.notes)
    return replace(said, message=masked_message(said.message, twin), notes=notes)


def masked_failure(failure: Failure, twin: str = "") -> Failure:
    """The message of a crash or a hang is our own, and so is left alone."""
    is_ours = failure.kind.ends_process
    return replace(
        failure,
        message=failure.message if is_ours else masked_message(failure.message, twin),
        detail=without_tensors(failure.detail),
        error_before=masked_message(failure.error_before, twin),
    )


def without_tensors(text: str) -> str:
    """Take out every tensor's values, as MLIR or Python prints them. No pass has folded these."""
    text = _PRINTED_TENSOR.sub(r"\1(...", text)
    return re.sub(r"dense<[^>]*>?", "dense_resource<elided>", text)


def _lines_of(text: str) -> list[str]:
    """Split a snapshot into lines without locations, which the twin numbers otherwise."""
    return FINAL_LOCATION.sub("", text).split("\n")


def _tokens_in(text: str) -> set[str]:
    found = {token[0] for token in _TOKEN.finditer(text) if token.lastgroup}
    return {each for each in found if not _TELLS_NOTHING.fullmatch(each)}


def _masked(text: str, public: Collection[str], hide: Callable[[re.Match[str]], str]) -> str:
    def edit(token: re.Match[str]) -> str:
        is_public = token[0] in public or _TELLS_NOTHING.fullmatch(token[0])
        return hide(token) if token.lastgroup and not is_public else token[0]

    return _TOKEN.sub(edit, text)
