"""Finds the values that pass between the parts of one layer, and into and out of it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from mlirinspect.views.html.model.flow import Flow, FlowValue

_MOST_LINKS = 72
"""A layer with more links cannot be read, and could take Graphviz minutes."""
_TORCH_TENSOR = re.compile(r"!torch\.v?tensor<(\[.*?\]|\*),(.+)>")
_TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)(.+)>")

End = tuple[int, int | None]
"""A link ends at a part, by its position, and there at the link that goes on inside it."""


class Link(NamedTuple):
    """One or more values that take the same way."""

    label: str
    source: End | None
    """This is None for what comes into the layer."""
    targets: tuple[End, ...]
    leaves: bool


@dataclass(frozen=True)
class Wiring:
    links: tuple[Link, ...] = ()
    inputs: dict[FlowValue, int] = field(default_factory=dict)
    """This gives each value that comes in the position of its link, as `outputs` does."""
    outputs: dict[FlowValue, int] = field(default_factory=dict)

    @classmethod
    def of_copies(cls, copies: Sequence["Wiring"]) -> "Wiring":
        return cls(
            copies[0].links,
            {value: link for copy in copies for value, link in copy.inputs.items()},
            {value: link for copy in copies for value, link in copy.outputs.items()},
        )

    @property
    def crossed_rows(self) -> int:
        """Estimate how many rows the edges pass by, which is what makes a layout slow."""
        return sum(
            target - (link.source[0] if link.source else 0)
            for link in self.links
            for target, _ in link.targets
        )


class Wired(Protocol):
    @property
    def lines(self) -> tuple[int, ...]: ...
    @property
    def wiring(self) -> Wiring: ...


def wire(parts: Sequence[Wired], flow: Flow) -> Wiring:
    part_of = {line: at for at, part in enumerate(parts) for line in part.lines}
    targets: dict[FlowValue, list[int]] = defaultdict(list)
    leaving = set()
    for line, at in part_of.items():
        for value in flow.ops[line].takes:
            if part_of.get(value.producer) != at and at not in targets[value]:
                targets[value].append(at)
        for value in flow.gives[line]:
            if not part_of.keys() >= flow.users[value]:
                leaving.add(value)
                targets.setdefault(value, [])

    def link_of(value: FlowValue) -> Link:
        at = part_of.get(value.producer)
        source = None if at is None else (at, parts[at].wiring.outputs.get(value))
        ends = tuple((user, parts[user].wiring.inputs.get(value)) for user in targets[value])
        return Link(short_type(value.type), source, ends, value in leaving)

    carried: dict[Link, list[FlowValue]] = defaultdict(list)
    for value in targets:
        carried[link_of(value)].append(value)
    if len(carried) > _MOST_LINKS:
        carried = _bundled(carried)

    links: list[Link] = []
    inputs: dict[FlowValue, int] = {}
    outputs: dict[FlowValue, int] = {}
    for link, values in carried.items():
        if link.source is None or link.leaves:
            (outputs if link.leaves else inputs).update(dict.fromkeys(values, len(links)))
        times = f"{len(values)} \N{MULTIPLICATION SIGN} " * (len(values) > 1)
        links.append(link._replace(label=times + link.label))
    return Wiring(tuple(links), inputs, outputs)


def _bundled(carried: dict[Link, list[FlowValue]]) -> dict[Link, list[FlowValue]]:
    """Join all the links from one part. Which parts feed which stays exact."""
    by_source: dict[int | None, list[Link]] = defaultdict(list)
    for link in carried:
        by_source[link.source[0] if link.source else None].append(link)
    bundles = {}
    for source, links in by_source.items():
        targets = sorted({target for link in links for target, _ in link.targets})
        bundle = Link(
            "various" if len({link.label for link in links}) > 1 else links[0].label,
            None if source is None else (source, None),
            tuple((target, None) for target in targets),
            any(link.leaves for link in links),
        )
        bundles[bundle] = [value for link in links for value in carried[link]]
    return bundles


def short_type(type_: str) -> str:
    """Write a tensor's type as `f32[1,?,768]`, in whichever dialect it is."""
    if tensor := _TORCH_TENSOR.fullmatch(type_):
        return f"{tensor[2]}[{tensor[1].strip('[]')}]"
    if tensor := _TENSOR.fullmatch(type_):
        return f"{tensor[2]}[{tensor[1].rstrip('x').replace('x', ',')}]"
    return type_.removeprefix("!torch.")
