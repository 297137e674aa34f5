"""A step's graph as GraphML or DOT, whose attributes can only be texts and numbers."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import networkx as nx

from mlirinspect.compare.dataflow import graph_of
from mlirinspect.errors import InputError
from mlirinspect.files import write_atomically
from mlirinspect.records.options import StrPath
from mlirinspect.run import Run, Step


def step_graph(run: Run, step: Step, file: StrPath | None) -> nx.DiGraph:
    """Make the graph of a step, and write it if a file is named."""
    if file is None:
        return graph_of(run, step)
    encode = {".graphml": _graphml, ".dot": _dot}.get(Path(file).suffix.lower())
    if not encode:
        raise InputError(f"{file} is no name for a graph", "End it in .graphml or .dot.")
    graph = graph_of(run, step)
    try:
        write_atomically(Path(file), encode(_flattened(graph)))
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}", "Name another file.") from None
    return graph


def _flattened(graph: nx.DiGraph) -> nx.DiGraph:
    flat = nx.DiGraph(**graph.graph)
    flat.add_nodes_from((line, _of_op(op)) for line, op in graph.nodes.items())
    for ends, edge in graph.edges.items():
        types = ", ".join(edge["types"])
        flat.add_edge(*ends, label=types, types=types, values=", ".join(edge["values"]))
    return flat


def _of_op(op: Mapping[str, Any]) -> dict[str, Any]:
    first = op["origins"][0] if op["origins"] else None
    attributes = {
        "label": op["op"],
        "op": op["op"],
        "text": op["text"],
        "types": ", ".join(op["types"]),
        "parent": op["parent"],
        "origins": ", ".join(f"origin:{each.id}" for each in op["origins"]),
        "file": first and first.file,
        "line": first and first.line,
        "module": first and first.module,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def _graphml(graph: nx.DiGraph) -> bytes:
    stream = io.BytesIO()
    nx.write_graphml(graph, stream)
    return stream.getvalue()


def _dot(graph: nx.DiGraph) -> bytes:
    """pygraphviz would take a type such as `<4 x float>` for HTML, and is slow on large steps."""
    return "\n".join(_dot_lines(graph)).encode(errors="replace")


def _dot_lines(graph: nx.DiGraph) -> Iterator[str]:
    yield f"digraph {_quoted(graph.name)} {{"
    yield "  node [shape=box];"
    for line, op in graph.nodes.items():
        yield f"  {line} [{_attributes(op)}];"
    for (producer, user), edge in graph.edges.items():
        yield f"  {producer} -> {user} [{_attributes(edge)}];"
    yield "}\n"


def _attributes(attributes: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={_quoted(value)}" for name, value in attributes.items())


def _quoted(value: object) -> str:
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
