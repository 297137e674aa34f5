"""Decomposition tables as text, so that one can be typed, and stored in a run.

A table is written as terms, which are applied in order to an empty one. `default,-aten.gelu`
is torch-mlir's table without any overload of `gelu`; `aten.addmm.default` has PyTorch's
decomposition of that overload alone.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from mlirinspect.errors import InputError
from mlirinspect.pytorch.internals import OpOverloadPacket, registered_decompositions

Table = dict[Any, Callable[..., Any]]

_OWN_FUNCTION = "=custom"
_FEW_TERMS = 20
_HOW = "Write default, core or none, and ops to add or take out: default,-aten.gelu,aten.roll"


@functools.cache
def _core() -> Table:
    return dict(torch.export.default_decompositions().materialize())


_NAMED: dict[str, Callable[[], Table]] = {
    "default": get_decomposition_table,
    "none": dict,
    "core": _core,
}


def table_for(choice: str | Mapping[Any, Any] | None) -> Table:
    """Make the table that the option `decomposition_table` stands for."""
    if choice is None:
        return table_for("default")
    if not isinstance(choice, str):
        return dict(choice.items())
    table: Table = {}
    for term in map(str.strip, choice.split(",")):
        if term in _NAMED:
            table |= _NAMED[term]()
        elif term.startswith("-"):
            unwanted = _overloads(term[1:])
            table = {op: function for op, function in table.items() if op not in unwanted}
        elif found := {op: each for op in _overloads(term) if (each := _pytorchs(op))}:
            table |= found
        else:
            raise InputError(f"PyTorch has no decomposition of {term}", _HOW)
    return table


def table_text(choice: str | Mapping[Any, Any]) -> str:
    """Write the table in as few terms as one named table allows."""
    if isinstance(choice, str):
        return choice
    table = table_for(choice)

    def terms_from(name: str) -> list[str]:
        base = _NAMED[name]()
        added = (
            f"{op}" if _is_same(function, _pytorchs(op)) else f"{op}{_OWN_FUNCTION}"
            for op, function in table.items()
            if not _is_same(function, base.get(op))
        )
        return [name, *sorted(f"-{op}" for op in base if op not in table), *sorted(added)]

    terms = min(map(terms_from, ("default", "none")), key=len)
    if len(terms) > _FEW_TERMS:
        # PyTorch's table is slow to make.
        terms = min(terms, terms_from("core"), key=len)
    return ",".join(terms[1:] if terms[0] == "none" and terms[1:] else terms)


def has_own_functions(text: str) -> bool:
    """A table with the user's own functions cannot be made again from its text."""
    return _OWN_FUNCTION in text


def _pytorchs(op: Any) -> Callable[..., Any] | None:
    function: Callable[..., Any] | None = registered_decompositions.get(op) or _core().get(op)
    return function


def _is_same(one: Any, other: Any) -> bool:
    # Each of PyTorch's tables wraps a composite op's kernel in a new partial.
    if isinstance(one, functools.partial) and isinstance(other, functools.partial):
        return (one.func, one.args, one.keywords) == (other.func, other.args, other.keywords)
    return one is other


def _overloads(name: str) -> list[Any]:
    if has_own_functions(name):
        hint = "Pass the table itself to mlirinspect.lower, or use `mlirinspect record`."
        raise InputError(f"{name} stands for a function of your own, which cannot be typed", hint)
    namespace, _, rest = name.removeprefix("torch.").removeprefix("ops.").partition(".")
    op, _, overload = rest.partition(".")
    packet: Any = getattr(getattr(torch.ops, namespace, None), op, None)
    overloads = packet.overloads() if isinstance(packet, OpOverloadPacket) else []
    if found := [getattr(packet, each) for each in overloads if overload in ("", each)]:
        return found
    raise InputError(f"'{name}' is neither a decomposition table nor an op of PyTorch", _HOW)
