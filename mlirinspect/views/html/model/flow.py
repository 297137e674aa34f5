"""The imported ops that the Model view draws, and the values that flow between them.

Constants, lists and the ops of a region would only crowd the picture. Each joins the op that it
serves, so that its origin still has a place.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from mlirinspect.ir.roles import is_container, prepares_operand, unwraps_result
from mlirinspect.records.origin import Origin

_RETURNS = ("func.return", "llvm.return", "util.return")


class FlowValue(NamedTuple):
    producer: int
    """This is the line of a drawn op, or of the function whose argument the value is."""
    name: str
    type: str


@dataclass
class DrawnOp:
    line: int
    origin: Origin
    function: int
    """This is the line of the function that holds the op."""
    takes: dict[FlowValue, None] = field(default_factory=dict)
    joined: list[int] = field(default_factory=list)
    """These are the ids of the origins of the ops that have joined it."""


class Flow:
    def __init__(self, graph: nx.DiGraph) -> None:
        self.graph = graph
        self.ops: dict[int, DrawnOp] = {}
        self.users: dict[FlowValue, set[int]] = defaultdict(set)
        """The users of a value are the lines of drawn ops, and of a `return`."""
        self._tops: dict[int, int] = {}
        self._passed_on: dict[int, list[FlowValue]] = {}
        self._homes: dict[int, int] = {}
        for line in graph:
            self._add(line)
        for line in reversed(self._tops):
            self._join(line)
        self.gives: dict[int, list[FlowValue]] = defaultdict(list)
        for value in self.users:
            self.gives[value.producer].append(value)

    def _add(self, line: int) -> None:
        node = self.graph.nodes[line]
        name, parent = node["op"], node["parent"]
        if is_container(name) or parent is None:
            return
        top = self._tops[line] = self._tops.get(parent, line)
        operands = self._operands(line)
        if top == line and prepares_operand(name):
            self._passed_on[line] = operands
        elif top == line and unwraps_result(name):
            self._homes[line] = operands[0].producer if operands else parent
        else:
            if top == line and name not in _RETURNS and node["origins"]:
                self.ops[line] = DrawnOp(line, node["origins"][0], parent)
            # Only a text whose blocks are out of order uses a value before its definition.
            for value in (each for each in operands if each.producer < top):
                self.users[value].add(top)
                if top in self.ops:
                    self.ops[top].takes[value] = None

    def _operands(self, line: int) -> list[FlowValue]:
        found = []
        for producer, edge in self.graph.pred[line].items():
            if producer in self._passed_on:
                found += self._passed_on[producer]
            else:
                maker = self._homes.get(producer) or self._tops.get(producer, producer)
                named = zip(edge["values"], edge["types"], strict=True)
                found += [FlowValue(maker, name, type_) for name, type_ in named]
        return found

    def _join(self, line: int) -> None:
        """Put an op that is not drawn with its first user, its producer or the op that holds it."""
        if line in self._passed_on:
            user = min(self.graph.succ[line], default=line)
            home = self._homes[line] = self._homes.get(user) or self._tops.get(user, user)
        else:
            home = self._homes.get(line, self._tops[line])
        if home != line and home in self.ops:
            self.ops[home].joined.extend(each.id for each in self.graph.nodes[line]["origins"])
