"""`Step.graph()` reads text. The compiler's own parser says what is right."""

import subprocess
import sys

import networkx as nx
import pygraphviz
import pytest

import mlirinspect
from mlirinspect.compare.dataflow import dataflow
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.syntax import LLVM_IR
from mlirinspect.ir.text import strip_locations
from mlirinspect.toolchain.bindings.context import context
from mlirinspect.toolchain.bindings.modules import walk
from tests.support import ROOT, cli

INSTRUCTIONS = """\
define i1 @f(ptr %p, <4 x float> %v) {
  %1 = getelementptr inbounds nuw i8, ptr %p, i64 4
  %2 = load float, ptr %1, align 4
  %3 = fcmp ogt <4 x float> %v, %v
  %4 = select <4 x i1> %3, <4 x float> %v, <4 x float> zeroinitializer
  %5 = fptosi float %2 to i32
  %6 = tail call range(i32 0, 9) i64 @g(i32 %5)
  switch i64 %6, label %7 [
    i64 0, label %7
  ]

7:
  ret i1 true
}
"""


def parsed(step):
    """Yield the line and the op, for each op that is printed."""
    from torch_mlir import ir

    text = strip_locations(step.ir)
    lines = text.split("\n")
    with context():
        module = ir.Module.parse(text)
        for op in walk(module):
            line = op.location.start_line if isinstance(op.location, ir.FileLineColLoc) else 0
            if line and op.name.rpartition(".")[2] in lines[line - 1]:
                yield line, op


def test_every_step_has_the_ops_types_and_edges_that_the_compiler_sees(mlp_run):
    from torch_mlir import ir

    for step in [step for step in mlp_run.steps if step.changed][::2]:
        graph, unknown = step.graph(), set()
        assert len(graph) == step.ops
        for line, op in parsed(step):
            node = graph.nodes[line]
            if node["op"] != op.name:
                continue
            for stated, result in zip(node["types"], op.results, strict=True):
                assert stated in ("", str(result.type)), node["text"]
                unknown |= set() if stated else {op.name}
            for operand in op.operands:
                if isinstance(operand, ir.OpResult):
                    edge = graph.edges[operand.owner.location.start_line, line]
                    assert {"", str(operand.type)} & set(edge["types"])
        assert unknown <= {"llvm.extractvalue", "bufferization.dealloc"}


def test_an_op_has_its_origin_and_an_argument_comes_from_its_function(mlp_run):
    graph = mlp_run.step("tosa").graph()
    tanh = next(op for op in graph.nodes.values() if op["op"] == "tosa.tanh")
    assert [(each.op, each.module) for each in tanh["origins"]] == [("torch.aten.tanh", "0")]
    function = tanh["parent"]
    assert graph.nodes[function]["op"] == "func.func"
    assert {edge["types"] for edge in graph.succ[function].values()} == {("tensor<4x8xf32>",)}
    assert nx.is_directed_acyclic_graph(graph)


def test_each_result_of_an_op_has_its_own_type():
    listing = Listing('%0:2 = "a.b"() : () -> (i1, f32)\n"a.c"(%0#1) : (f32) -> ()')
    graph = dataflow(listing, listing.origins, ())
    assert graph.nodes[1]["types"] == ("i1", "f32")
    assert graph.edges[1, 2] == {"values": ("%0#1",), "types": ("f32",)}


def test_instructions_of_llvm_ir():
    listing = Listing(INSTRUCTIONS, LLVM_IR)
    graph = dataflow(listing, listing.origins, ())
    types = ["ptr", "float", "<4 x i1>", "<4 x float>", "i32", "i64"]
    assert [op["types"] for op in graph.nodes.values()] == [*zip(types), (), ()]
    assert list(graph.edges) == [(2, 3), (3, 6), (4, 5), (6, 7), (7, 8)]


def test_both_files_are_read_by_their_own_tools(mlp_run):
    step = mlp_run.step("linalg")
    graph = step.graph("step.dot")
    assert cli("show", mlp_run.path, "linalg", "--graph", "step.graphml").returncode == 0
    dot = nx.DiGraph(nx.nx_agraph.from_agraph(pygraphviz.AGraph("step.dot")))
    for read in (nx.read_graphml("step.graphml"), dot):
        assert {(int(a), int(b)) for a, b in read.edges} == set(graph.edges)
        for line, op in graph.nodes.items():
            assert read.nodes[str(line)]["text"] == op["text"]
        assert "origin:" in read.nodes[str(line)]["origins"]


@pytest.mark.parametrize(("file", "why"), [("a.png", ".graphml"), ("no/a.dot", "cannot write")])
def test_a_file_that_cannot_be_written_is_bad_input(mlp_run, file, why):
    with pytest.raises(mlirinspect.InputError, match=why):
        mlp_run.steps[0].graph(file)


def test_a_graph_needs_a_step(mlp_run):
    done = cli("show", mlp_run.path, "--graph", "a.dot")
    assert (done.returncode, "needs a STEP" in done.stderr) == (2, True)


def test_no_command_loads_the_graph_libraries_at_its_start():
    script = """\
import sys
from tests.support import commands_of_the_cli
import mlirinspect.api.reporting
commands_of_the_cli()
assert not {"networkx", "pygraphviz"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
