"""The ops of a step as a graph. networkx is slow to import, so import this where it is used."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import networkx as nx

from mlirinspect.compare.history import History
from mlirinspect.ir.lines.listing import Listing, Origins
from mlirinspect.ir.lines.scopes import NOWHERE
from mlirinspect.ir.lines.syntax import LLVM_IR, MLIR, Role, unmasked
from mlirinspect.ir.lines.types import argument_type, instruction_type, result_types
from mlirinspect.records.origin import Origin
from mlirinspect.run import Run, Step

_GROUP_SIZE = re.compile(r":(\d+)")
_RESULT_NUMBER = re.compile(r"#(\d+)")


def graph_of(run: Run, step: Step) -> nx.DiGraph:
    history = History(run)
    graph = dataflow(history.listing(step), history.origins(step), run.origins)
    graph.graph.update(name=run.name, step=step.index, stage=step.stage)
    return graph


def dataflow(listing: Listing, ids: Sequence[Origins], origins: Sequence[Origin]) -> nx.DiGraph:
    """Make a node of each op, named by its line from 1, and an edge for each value that it takes.

    The arguments of a function or a block come from the op that holds them.
    docs/reference/views.md lists the attributes.
    """
    graph, values = nx.DiGraph(), _Values(listing)
    for line, op in enumerate(listing.ops):
        if op:
            parent = int(listing.scopes.parents[line]) + 1
            graph.add_node(
                line + 1,
                op=op,
                text=listing.lines[line].strip(),
                types=values.results_of(line),
                origins=tuple(origins[each] for each in ids[line] if each < len(origins)),
                parent=parent if parent in graph else None,
            )
    taken: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for producer, user, name, type_ in values.uses():
        if producer + 1 in graph and user + 1 in graph:
            taken[producer + 1, user + 1][name] = type_
    graph.add_edges_from(
        (*ends, {"values": tuple(types), "types": tuple(types.values())})
        for ends, types in taken.items()
    )
    return graph


class _Values:
    """This knows the names and types of the values in a listing. Lines count from 0."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._owners: list[int] = listing.scopes.owners.tolist()
        self._lines_of: dict[int, list[int]] = defaultdict(list)
        is_label = listing.has_role(Role.LABEL).tolist()
        for line, owner in enumerate(self._owners):
            if not is_label[line]:
                self._lines_of[owner].append(line)
        self._results: dict[int, dict[str, tuple[str, ...]]] = {}

    def results_of(self, line: int) -> tuple[str, ...]:
        return tuple(type_ for group in self._groups(line).values() for type_ in group)

    def uses(self) -> Iterator[tuple[int, int, str, str]]:
        """Yield the producer, the user, the name and the type of each operand."""
        listing, scopes = self._listing, self._listing.scopes
        if listing.syntax not in (MLIR, LLVM_IR):
            return
        defines, values = scopes.defines.tolist(), scopes.values.tolist()
        homes, firsts = scopes.value_lines.tolist(), scopes.first_mention.tolist()
        for line, user in enumerate(self._owners):
            for mention, found in enumerate(self._names_on(line), firsts[line]):
                if defines[mention] or values[mention] == NOWHERE or found[0][0] != "%":
                    continue
                home, name = homes[values[mention]], found[0]
                if group := self._groups(home).get(name):
                    number = _RESULT_NUMBER.match(found.string, found.end())
                    nth = int(number[1]) if number else 0
                    type_ = group[nth] if nth < len(group) else ""
                    yield home, user, name + (number[0] if number else ""), type_
                elif listing.syntax is MLIR:
                    yield self._owners[home], user, name, argument_type(listing.lines[home], name)

    def _names_on(self, line: int) -> Iterator[re.Match[str]]:
        syntax = self._listing.syntax
        return syntax.local_name.finditer(syntax.masked(self._listing.lines[line]))

    def _groups(self, line: int) -> dict[str, tuple[str, ...]]:
        """Map the names that an op defines to their types. `%0:2` is one name of two results."""
        if line not in self._results:
            self._results[line] = self._read_groups(line)
        return self._results[line]

    def _read_groups(self, line: int) -> dict[str, tuple[str, ...]]:
        listing = self._listing
        form = listing.form(line)
        if not (form.op and form.results):
            return {}
        names = list(self._names_on(line))[: form.results]
        if listing.syntax is not MLIR:
            return {names[0][0]: (instruction_type(form.op, unmasked(form.shape)),)}
        sizes = [
            int(size[1]) if (size := _GROUP_SIZE.match(each.string, each.end())) else 1
            for each in names
        ]
        text = " ".join(listing.form(each).shape for each in self._lines_of[line])
        types = iter(result_types(form.op, unmasked(text), sum(sizes)))
        return {
            name[0]: tuple(islice(types, size)) for name, size in zip(names, sizes, strict=True)
        }
