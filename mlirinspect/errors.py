"""The exceptions that reach users. A lowering that fails is a result, never an exception."""

import difflib
from collections.abc import Iterable


class MlirInspectError(Exception):
    """The message says what went wrong, and `hint` says what to do about it."""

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


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Make a hint for a misspelt word. It is empty if no known word is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """Suggest the nearest known word, or else list the known ones if they are few."""
    choices = list(dict.fromkeys(known))
    listed = f"Choose from: {', '.join(choices)}." if 0 < len(choices) <= 20 else ""
    return did_you_mean(word, choices) or listed


def unknown(what: str, word: str, known: Iterable[str]) -> InputError:
    return InputError(f"unknown {what} '{word}'", suggest(word, known))
