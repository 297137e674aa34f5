"""What is declared of each transform."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from torch import fx

from mlirinspect.workarounds.rewrites.registry import Function


@dataclass(frozen=True)
class Transform:
    """As a decorator, this declares a transform."""

    replaces: str
    """This names it for users, with `{}` for the arguments among the nodes that it is for."""
    is_for: Callable[[fx.Node], bool] = lambda _: False
    kind: str = "rewrite"
    note: str = ""
    note_on_script: str = ""
    """IR gets no script, and so not this note."""
    assumes: str = ""
    is_inexact: Callable[[fx.Node], bool] = lambda _: True
    """The assumption is needed only if the program has such a node."""
    needs: str = ""
    """The user must give this value of `--allow`."""

    def __call__(self, function: Function) -> Function:
        TRANSFORMS[function] = self
        return function


TRANSFORMS: dict[Callable[..., Any], Transform] = {}


def assumptions_of(transform: Any, nodes: Iterable[fx.Node]) -> tuple[str, ...]:
    declared = TRANSFORMS[transform]
    return (declared.assumes,) if declared.assumes and any(map(declared.is_inexact, nodes)) else ()
