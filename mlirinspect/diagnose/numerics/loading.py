"""Reads the import of a lowering as a program, which can be evaluated and cut into parts."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.ir.bytecode import resources_in
from mlirinspect.ir.generic import parse_generic
from mlirinspect.process import Limits
from mlirinspect.reference.program import Program
from mlirinspect.toolchain import Form, Toolchain


def load_program(source: Path, toolchain: Toolchain, limits: Limits, *, weights: bool) -> Program:
    """With the wheel, the weights are never printed: they are used where the file has them."""
    maps_weights = weights and not toolchain.program_name
    form = (
        Form.GENERIC_NAMING_WEIGHTS
        if maps_weights
        else Form.GENERIC_WITH_WEIGHTS
        if weights
        else Form.GENERIC
    )
    # Only in a fresh process do the resources keep the names that they have in the file.
    module = parse_generic(
        toolchain.run(source, (), limits, form=form, fresh=maps_weights).ir or ""
    )
    if not maps_weights:
        return Program(module)
    blobs = resources_in(source)
    return Program(replace(module, resources=_AsHex(blobs)), blobs)


def with_blobs(program: Program, blobs: Mapping[str, memoryview]) -> Program:
    """Give data to resources that have none."""
    printed: Any = ChainMap(_AsHex(blobs), program.module.resources)  # type: ignore[arg-type]
    return Program(replace(program.module, resources=printed), {**program.resources, **blobs})


class _AsHex(Mapping[str, str]):
    """A part of the program that is printed gets the data of just those resources that it uses."""

    def __init__(self, blobs: Mapping[str, memoryview]) -> None:
        self._blobs = blobs

    def __getitem__(self, name: str) -> str:
        return f"0x10000000{self._blobs[name].hex().upper()}"  # The alignment, 16, comes first.

    def __contains__(self, name: object) -> bool:
        return name in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._blobs)

    def __len__(self) -> int:
        return len(self._blobs)
