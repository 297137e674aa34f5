"""`e2e_test.py`, run in PyTorch through the few names that it takes from upstream's framework."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

import mlirinspect
from mlirinspect.pytorch import schemas
from tests.programs import F32, fmod, function, saved
from tests.support import CASES, EXAMPLES

UTILS = SimpleNamespace(
    rand=lambda *sizes: torch.rand(sizes),
    randint=lambda *sizes, low=0, high=10: torch.randint(low, high, sizes),
)


def text_of(run, blocker):
    return run.read(next(f.path for f in blocker.files if f.role == "e2e_test.py")).decode()


def calls_of(text):
    """Run the registered case, and return the inputs and the result of each call of `forward`."""
    cases, annotations, calls = [], [], []
    names = {
        "TestUtils": object,
        "export": lambda method: method,
        "annotate_args": lambda given: annotations.extend(given[1:]) or (lambda method: method),
        "register_test_case": lambda module_factory: lambda f: cases.append((module_factory(), f)),
    }
    exec(text.replace("from torch_mlir_e2e_test", "# from"), names)
    [(module, case)] = cases
    torch.manual_seed(0)
    case(SimpleNamespace(forward=lambda *xs: calls.append((xs, module.forward(*xs)))), UTILS)
    for (sizes, dtype, _), given in zip(annotations, calls[0][0], strict=True):
        assert given.dtype == dtype
        assert all(size in (-1, real) for size, real in zip(sizes, given.shape, strict=True))
    return calls


def test_the_module_computes_the_blockers_op():
    run = mlirinspect.lower(saved(function([fmod("y", "x")], {"y": F32})), pipeline="linalg")
    [((x,), result)] = calls_of(text_of(run, run.blockers[0]))
    assert torch.equal(result, torch.fmod(x, 1.5))


@pytest.mark.parametrize(
    "source",
    [EXAMPLES / "index_dynamic.mlir", EXAMPLES / "message_passing.py"],
    ids=lambda each: each.name,
)
def test_pytorch_accepts_the_sizes_and_indices_of_every_blockers_test(source):
    run = mlirinspect.lower(source, to="tosa", no_reasons=True)
    assert len(run.blockers) > 1
    for blocker in run.blockers:
        assert len(calls_of(text_of(run, blocker))) == 1


def test_a_dynamic_size_suits_the_view_that_takes_it():
    given, viewed = "!torch.vtensor<[?,?],f32>", "!torch.vtensor<[25,5],f32>"
    lines = [
        "%a = torch.constant.int 25",
        "%b = torch.constant.int 5",
        "%s = torch.prim.ListConstruct %a, %b : (!torch.int, !torch.int) -> !torch.list<int>",
        f"%y = torch.aten.view_copy %x, %s : {given}, !torch.list<int> -> {viewed}",
    ]
    run = mlirinspect.lower(saved(function(lines, {"y": viewed}, f"%x: {given}")))
    text = text_of(run, run.blockers[0])
    assert "([-1, -1], torch.float32, True)" in text
    assert calls_of(text)[0][1].shape == (25, 5)


def test_a_blocker_of_wrong_values_has_a_test_whose_inputs_reach_the_wrong_ones():
    run = mlirinspect.check(CASES / "mismatch_linalg_uint8_scale.py", pipeline="linalg")
    [((x,), _)] = calls_of(text_of(run, run.blockers[0]))
    assert x.dtype == torch.uint8 and x.max() > 127


def test_writing_it_does_not_import_torch():
    code = (
        "import sys, mlirinspect, mlirinspect.pytorch.schemas as schemas\n"
        "schemas.Worker = None\n"
        f"run = mlirinspect.lower({str(EXAMPLES / 'index_dynamic.mlir')!r})\n"
        "assert all('e2e_test.py' in [f.role for f in each.files] for each in run.blockers)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_declarations_that_torch_ships_agree_with_its_schemas():
    def essentials(parameters):
        return [
            (each["name"], each["keyword"], "ScalarType" in each["type"]) for each in parameters
        ]

    known = schemas.look_up_schemas(schemas._declared())
    assert len(known) > 2000
    for name, parameters in known.items():
        declared = schemas._parameters(schemas._declared()[name])
        assert essentials(declared) == essentials(parameters), name
