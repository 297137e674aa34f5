"""Marked numbers go into models and their inputs, and come out in nothing that can be shared."""

import contextlib
import random
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from torch_mlir import fx

import mlirinspect
from tests.repro.marks import MARKS, leaks, marked, marks_in
from tests.support import cli

REAL = [dtype for dtype in (*MARKS, torch.bool) if not dtype.is_complex]
BYTES = (torch.uint8, torch.bool)
SMALL = [(), (1,), (1, 1)]
LARGE = [(2,), (4, 5), (8, 9), (70, 70)]
USES = [
    lambda w: w.float(),
    lambda w: w.t().float(),
    lambda w: w.t().flatten()[:1].float(),
    lambda w: w.t().float().sum(),
    lambda w: w.float() * 2,
    lambda w: w.float() + 1,
    lambda w: w.float() * w.float(),
    lambda w: w.float().reciprocal(),
    lambda w: w.double().float().expand(2, *w.shape),
]


@torch.library.custom_op("marks::opaque", mutates_args=())
def opaque(one: torch.Tensor, more: torch.Tensor) -> torch.Tensor:
    return more.clone()


opaque.register_fake(lambda one, more: torch.empty_like(more))


class Holds(torch.nn.Module):
    """It has each tensor as a parameter, a buffer of either kind, or a plain attribute."""

    def __init__(self, tensors, compute, first=0):
        super().__init__()
        self.compute, self.names = compute, [f"w{n}" for n in range(len(tensors))]
        for number, (name, tensor) in enumerate(zip(self.names, tensors, strict=True), first):
            if number % 4 < 2:
                setattr(self, name, tensor if number % 4 else torch.nn.Parameter(tensor, False))
            else:
                self.register_buffer(name, tensor, persistent=number % 4 == 2)

    def forward(self, x):
        return self.compute(x, *(getattr(self, name) for name in self.names))


def random_model(seed, shapes, last=lambda x, w: x * w):
    """Each dtype comes twice. A weight goes through a random use, and then into `last`."""
    chance = random.Random(seed)
    # TOSA refuses a single unsigned byte, which is also what the importer makes of a boolean.
    weights = [
        marked(dtype, chance.choice(LARGE if dtype in BYTES else shapes), splat=index % 5 == 0)
        for index, dtype in enumerate(REAL * 2, seed)
    ]
    uses = [chance.choice(USES) for _ in weights]

    def compute(x, *held):
        return [last(x, use(w)) for use, w in zip(uses, held, strict=True)]

    return Holds(weights, compute, seed), (marked(torch.float32, (1,)),)


@pytest.mark.parametrize("shapes", [SMALL + LARGE[:2], LARGE], ids=["folded", "resources"])
@pytest.mark.parametrize("pipeline", ["tosa", "linalg", "stablehlo"])
def test_no_step_holds_a_weight(pipeline, shapes):
    # StableHLO's own lowering refuses a constant of unsigned bytes.
    to = {"tosa": "llvm", "linalg": "asm", "stablehlo": "stablehlo"}[pipeline]
    run = mlirinspect.lower(*random_model(len(pipeline), shapes), pipeline=pipeline, to=to)
    assert run.status == "lowered" and leaks(run) == {}
    mlirinspect.emit(run, pipeline, output="whole.mlir")
    assert len(marks_in(Path("whole.mlir").read_text())) >= 5


def test_no_repro_holds_a_weight():
    run = mlirinspect.reduce(*random_model(1, SMALL + LARGE, torch.atan2))
    assert run.blockers and all(each.confirmed and not each.private for each in run.blockers)
    assert leaks(run) == {}


@pytest.mark.parametrize("dtype", [*MARKS, torch.bool], ids=str)
def test_a_weight_that_goes_straight_into_a_blocker_is_made_up(dtype):
    weights = [marked(dtype, shape) for shape in [(1,), (20,)]]
    model = Holds(weights, lambda x, one, more: opaque(one, more))
    run = mlirinspect.pin(model, (marked(dtype, (1,)),))
    assert run.blockers[0].confirmed and leaks(run) == {}


def test_a_weight_that_became_a_scalar_is_hidden_and_the_codes_own_constants_are_not():
    weights = [marked(torch.float32, ()), marked(torch.int64, ())]
    model = Holds(weights, lambda x, low, n: torch.cumprod(x * low + (n + 1) + 0.3125, 0))
    inputs = (torch.rand(3),)
    run = mlirinspect.lower(model, inputs, pipeline="linalg", to="asm")
    assert run.status == "lowered" and leaks(run) == {}
    assert "3.125000e-01" in run.step("linalg").ir and "(9.900000e+01 : f32)" in run.step("llvm").ir
    assert any("99 stands for" in each for each in run.notes)
    with mlirinspect.recording() as recording, contextlib.suppress(Exception):
        fx.export_and_import(model, *inputs, output_type="tosa")
    assert recording.failed[0].blockers[0].confirmed and leaks(recording.failed[0]) == {}
    fixed = mlirinspect.fix(model, inputs)
    assert fixed.fix.script and leaks(fixed) == {}


def test_a_model_that_hangs_leaves_no_twin_behind():
    model = Holds([marked(torch.float32, ())], lambda x, w: (x * w)[x > 0])
    options = {"pipeline": "linalg", "timeout": 2, "diagnose": False}
    threads = threading.active_count()
    run = mlirinspect.lower(model, (torch.rand(5, 6),), **options)
    assert run.failure.kind.is_runaway and leaks(run) == {}
    assert not any("ThreadPool" in each.name for each in threading.enumerate()[threads:])


def test_a_test_that_needs_the_real_value_has_a_private_repro():
    model = Holds([marked(torch.int32, (1,))], lambda x, w: (x + w).abs())
    inputs = (torch.ones(2, dtype=torch.int32),)
    for test, is_private in (("grep -q 777[0]01", True), ("grep -q tosa.add", False)):
        run = mlirinspect.reduce(model, inputs, test=test, to="tosa")
        assert run.blockers[0].private == is_private and leaks(run) == {}


def test_a_failed_export_tells_no_value():
    model = Holds([marked(torch.float32, (1,))], lambda x, w: x.cumprod(0) * w * float(x[0]))
    branching = Holds([], lambda x: x.cumprod(0).roll(int(x[0]) + 1) if x.sum() > 0 else x)
    for each, dtype in ((model, torch.float32), (branching, torch.int32)):
        run = mlirinspect.lower(each, (marked(dtype, (3,)),))
        assert run.blockers[-1].private and leaks(run) == {}


def test_the_initializers_of_an_onnx_model_are_weights():
    held = {
        "bias": marked(torch.int32, (4,)),
        "slope": marked(torch.float32, (1,)),
        "table": marked(torch.float32, (2, 2)),
        "shape": torch.tensor([2, 2]),
    }
    nodes = [
        helper.make_node("Cast", ["bias"], ["shift"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Add", ["x", "shift"], ["moved"]),
        helper.make_node("PRelu", ["moved", "slope"], ["active"]),
        helper.make_node("Reshape", ["active", "shape"], ["square"]),
        helper.make_node("Mod", ["square", "table"], ["rest"], fmod=1),
        helper.make_node("Asin", ["rest"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(n, 1, s) for n, s in (("x", [4]), ("y", [2, 2])))
    tensors = [numpy_helper.from_array(each.numpy(), name) for name, each in held.items()]
    graph = helper.make_graph(nodes, "g", [x], [y], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "m.onnx")
    run = mlirinspect.lower("m.onnx")
    assert run.blockers and all(each.confirmed and not each.private for each in run.blockers)
    assert leaks(run) == {}


@pytest.mark.parametrize(
    ("shape", "compute", "given"),
    [
        ((2, 3), lambda ids, table: table[ids] / 255, torch.tensor([0, 1])),
        ((20, 20), lambda x, w: w / x, marked(torch.float32, (20, 20))),
    ],
    ids=["table", "large"],
)
def test_a_check_shares_made_up_values_only(shape, compute, given):
    run = mlirinspect.check(
        Holds([marked(torch.uint8, shape)], compute), (given,), pipeline="linalg"
    )
    [blocker] = run.blockers
    assert blocker.confirmed and not blocker.private and blocker.mismatch.values.samples
    assert run.check.outputs[0].samples and leaks(run) == {}
    (run.path / "check.private.json").unlink()
    [output] = mlirinspect.Run(run.path).check.outputs
    assert not output.samples and output.summary == run.check.outputs[0].summary


def test_the_repro_of_a_check_runs_without_the_files_beside_it():
    run = mlirinspect.check(
        Holds([], lambda x: x / 255), (marked(torch.uint8, (6,)),), pipeline="linalg"
    )
    assert leaks(run) == {}
    files = {each.role: each for each in run.blockers[0].files}
    shutil.copy(run.path / files["repro"].path, ".")
    done = cli(*shlex.split(files["repro"].command)[1:], "--no-diagnose")
    assert done.returncode == 1 and "values wrong" in done.stdout
    assert ".npz" not in (run.path / files["python"].path).read_text()
    assert np.load(run.path / files["inputs"].path)["arg0"].max() > 127
