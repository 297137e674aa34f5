"""IR as immutable data. Edits make new modules, in which ops and values keep their ids."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

new_id = itertools.count().__next__


class Value(NamedTuple):
    id: int
    type: str


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    arguments: tuple[Value, ...] = ()
    ops: tuple["Op", ...] = ()
    label: str = "^bb0"


Region = tuple[Block, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    name: str
    operands: tuple[Value, ...] = ()
    results: tuple[Value, ...] = ()
    properties: str = ""
    """Properties are kept as the text between `<{` and `}>`."""
    attributes: str = ""
    """Attributes are kept as the text between `{` and `}`."""
    regions: tuple[Region, ...] = ()
    successors: str = ""
    origins: tuple[int, ...] = ()
    id: int = field(default_factory=new_id)

    @property
    def blocks(self) -> Iterator[Block]:
        return (block for region in self.regions for block in region)

    @property
    def children(self) -> Iterator["Op"]:
        return (op for block in self.blocks for op in block.ops)

    def walk(self) -> Iterator["Op"]:
        """Yield this op and all that it holds, in the order of the text."""
        pending = [self]
        while pending:
            op = pending.pop()
            yield op
            if op.regions:
                pending += reversed(list(op.children))

    def map_blocks(self, edit: Callable[[Block], Block]) -> "Op":
        if not self.regions:
            return self
        return replace(self, regions=tuple(tuple(map(edit, region)) for region in self.regions))


@dataclass(frozen=True, eq=False)
class Module:
    root: Op
    aliases: Mapping[str, str] = field(default_factory=dict)
    resources: Mapping[str, str] = field(default_factory=dict)
    """Blobs are kept by name, as hex. A resource that is not here has no data."""

    def walk(self) -> Iterator[Op]:
        """Yield every op but the root."""
        return itertools.islice(self.root.walk(), 1, None)

    def with_symbols(self, ops: Iterable[Op]) -> "Module":
        """Replace the module's functions and globals with these."""
        return replace(self, root=replace(self.root, regions=((Block(ops=tuple(ops)),),)))

    def rewrite(self, edit: Callable[[Op], Iterable[Op]]) -> "Module":
        """Put `edit(op)` in the place of each op, inner ones first."""

        def edit_block(block: Block) -> Block:
            ops = (new for op in block.ops for new in edit(op.map_blocks(edit_block)))
            return replace(block, ops=tuple(ops))

        return replace(self, root=self.root.map_blocks(edit_block))

    def map_values(self, edit: Callable[[Value], Value]) -> "Module":
        """Put `edit(value)` in the place of each definition and each use."""

        def edit_block(block: Block) -> Block:
            return replace(block, arguments=tuple(map(edit, block.arguments)))

        def edit_op(op: Op) -> list[Op]:
            operands, results = tuple(map(edit, op.operands)), tuple(map(edit, op.results))
            return [replace(op.map_blocks(edit_block), operands=operands, results=results)]

        return self.rewrite(edit_op)
