"""The options of `fx.export_and_import`, and where our import differs from stock's."""

import functools
import re
import shlex

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch_mlir import fx

import mlirinspect
from mlirinspect.errors import InputError
from mlirinspect.ir.text import strip_locations
from mlirinspect.pytorch.decompositions import table_for, table_text
from mlirinspect.views.facts import culprit_facts
from mlirinspect.views.import_facts import cause_and_remedy
from tests.importing import capture_with

aten = torch.ops.aten


class Computes(nn.Module):
    def __init__(self, compute, *, persistent=True):
        super().__init__()
        self.compute = compute
        self.register_buffer("count", torch.ones(1), persistent=persistent)

    def forward(self, x):
        return self.compute(self, x)


@pytest.fixture
def imported(toolchain):
    return functools.partial(capture_with, toolchain, to="torch")


@pytest.mark.parametrize(
    "options",
    [
        {"decomposition_table": {}},
        {"strict": True},
        {"experimental_support_mutation": True},
        {
            "import_symbolic_shape_expressions": True,
            "dynamic_shapes": ({0: torch.export.Dim("rows", max=9)},),
        },
    ],
    ids=lambda options: next(iter(options)),
)
def test_each_option_gives_the_ir_that_stock_gives(imported, options):
    model, x = Computes(lambda _, x: x.mul_(2).t().var(0)), torch.randn(3, 4)
    run = imported(model, x, **options)
    stock = str(fx.export_and_import(model, x, **options))
    assert strip_locations(run.steps[0].ir).strip() == stock.strip()
    assert "--" + next(iter(options)).replace("_", "-") in shlex.split(run.manifest.command)


def test_a_legal_op_is_not_decomposed_in_this_run_or_a_later_one(toolchain):
    lower = functools.partial(capture_with, toolchain, to="torch-backend")
    model, x = Computes(lambda _, x: x.softmax(0)), torch.randn(3)
    assert "softmax" not in "".join(lower(model, x).steps[-1].op_counts)
    run = lower(model, x, backend_legal_ops="aten._softmax")
    assert "torch.aten._softmax" in run.steps[-1].op_counts
    assert "torch.aten._softmax" in lower(run).steps[-1].op_counts


@given(
    st.sampled_from(["default", "none"]),
    st.lists(st.sampled_from(["aten.roll", "-aten.addmm", "aten.gelu.default", "-aten.var"])),
)
def test_a_table_survives_being_written_as_text(base, terms):
    table = table_for(",".join([base, *terms]))
    assert table_for(table_text(table)).keys() == table.keys()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"decomposition_table": "defualt"}, "neither a decomposition table nor an op"),
        ({"decomposition_table": [aten.gelu]}, "is no table"),
        ({"backend_legal_ops": "torch.aten.gelu"}, "without 'torch.'"),
        ({"import_": "no_such_module"}, "cannot import no_such_module"),
    ],
)
def test_a_bad_option_is_refused(imported, options, words):
    with pytest.raises(InputError, match=words):
        imported(nn.ReLU(), torch.ones(1), **options)


def test_a_note_says_where_stock_would_fail_and_its_advice_works(imported):
    model, x = Computes(lambda model, x: x + model.count, persistent=False), torch.ones(1)
    [note] = imported(model, x).notes
    assert "the buffer count" in note
    with pytest.raises(AssertionError, match=re.search("'(.*?)'", note)[1]):
        fx.export_and_import(model, x)
    for mended, options in (
        (Computes(model.compute), {}),
        (model, {"experimental_support_mutation": True}),
    ):
        assert "tosa.add" in str(fx.export_and_import(mended, x, output_type="tosa", **options))


def test_a_note_names_a_buffer_that_is_frozen(imported):
    [note] = imported(Computes(lambda model, x: x + model.count.add_(1)), torch.ones(1)).notes
    assert "changes the buffer count" in note and "constants" in note
    assert not imported(Computes(lambda model, x: x + model.count), torch.ones(1)).notes


def test_a_python_value_in_the_signature_is_named():
    class Flagged(nn.Module):
        def forward(self, x, times=2, mode="fast"):
            return x * times

    run = mlirinspect.lower(Flagged(), (torch.ones(2), 3, "slow"), pipeline="linalg", to="linalg")
    facts = {fact.label: fact.lines[0] for fact in culprit_facts(run.blockers[0])}
    assert facts["cause"].startswith("the parameter mode='slow' is a Python value")


def test_ops_keep_their_lines_and_layers_inside_no_grad_and_autocast(imported):
    class Rotary(nn.Module):
        @torch.no_grad()
        def forward(self, x):
            with torch.autocast("cpu", enabled=False):
                x = x.sin()
            return x.cos()

    run = imported(nn.Sequential(nn.Linear(2, 2), Rotary()), torch.ones(1, 2))
    found = {each.op: (each.module, each.source) for each in run.origins}
    assert found["torch.aten.sin"] == ("1", "x = x.sin()")
    assert found["torch.aten.cos"] == ("1", "return x.cos()")


def test_an_origin_names_the_decompositions_that_made_it(imported):
    run = imported(nn.Sequential(nn.Linear(2, 2), nn.Tanh()), torch.ones(1, 2))
    made_by = {each.op: each.decompositions for each in run.origins}
    assert made_by["torch.aten.mm"] == ("aten.linear.default", "aten.addmm.default")
    assert made_by["torch.aten.tanh"] == ()


def test_a_note_names_weights_that_stock_cannot_copy(imported):
    model = Computes(lambda model, x: (x, model.count.unsqueeze(0)))
    model.count = torch.ones(2, dtype=torch.complex32)
    assert "torch.complex32" in imported(model, torch.ones(1)).notes[0]
    with pytest.raises(AssertionError, match="unsupported datatype"):
        fx.export_and_import(model, torch.ones(1))


def test_shape_symbols_that_a_backend_refuses_are_traced_to_their_option():
    options = {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},), "to": "tosa"}
    run = mlirinspect.pin(
        nn.ReLU(), torch.ones(3), import_symbolic_shape_expressions=True, **options
    )
    assert "without import_symbolic_shape_expressions" in cause_and_remedy(run.blockers[0])[1]


def test_the_python_repro_uses_the_runs_options():
    model = Computes(lambda _, x: x.cumprod(0))
    run = mlirinspect.reduce(model, torch.ones(3), decomposition_table={}, strict=True, to="tosa")
    [script] = [file for file in run.blockers[0].files if file.role == "python"]
    assert "decomposition_table={}, strict=True" in (run.path / script.path).read_text()
