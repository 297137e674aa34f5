"""The exceptions that reach users. A lowering that fails is a result, never an exception."""

import difflib
from collections.abc import Iterable


class MlirInspectError(Exception):
    """Says what went wrong; `hint` says what to do about it."""

    exit_status = 3

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}".rstrip()


class InputError(MlirInspectError):
    """The source or an option is wrong."""

    exit_status = 2


class SetupError(MlirInspectError):
    """The machine is at fault: a full disk, no network, a missing package or program."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a misspelt word: the nearest known one, or else a short list of them."""
    choices = list(dict.fromkeys(known))
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if 0 < len(choices) <= 20 else ""


def unknown(what: str, word: str, known: Iterable[str]) -> InputError:
    return InputError(f"unknown {what} '{word}'", suggest(word, known))
