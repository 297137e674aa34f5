import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim

import mlirinspect
from mlirinspect.records.sizes import Sizes
from mlirinspect.runtime.padding import call_at_size
from mlirinspect.views.html.commands import suggested_commands
from mlirinspect.views.json.run import run_json
from tests.support import EXAMPLES, cli
from tests.workarounds.support import Calling

# The buffer and the second result need workarounds of their own, at each size.
CAUSAL = (
    (EXAMPLES / "causal.py")
    .read_text()
    .replace("(16, 6))", "(16, 6), persistent=False)")
    .replace("@ x\n", "@ x, -ids\n")
)
X = torch.randn(2, 5, generator=torch.Generator().manual_seed(0))
SEQ = {"args": ({1: Dim("seq", max=32)},)}


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    (file := tmp_path_factory.mktemp("causal") / "model.py").write_text(CAUSAL)
    return file


@pytest.fixture(scope="module")
def served(causal):
    return mlirinspect.fix(causal, sizes={"seq": [16, 4]}, output=causal.with_name("run"))


def copies_of_the_table(ir):
    uses = re.findall(r"dense_resource<(\S+)> : tensor<50x6xf32>", ir)
    assert len(uses) == 2
    return len(set(uses))


def sizes_of(search, function, *args, sizes="seq=4,8", shapes=SEQ, **request):
    model = Calling(function)
    fixed = search(model, *args or [X], dynamic_shapes=shapes, sizes=Sizes.of(sizes), **request)
    assert fixed.fix.checked_on
    return fixed.sizes


def test_each_size_gets_a_proved_function_and_all_share_the_weights(served):
    assert served.status == "lowered"
    assert run_json(served)["sizes"] == {"dimension": "seq", "values": (4, 16), "pads": True}
    assert re.findall(r"func.func @(\w+)", served.steps[0].ir) == ["main_4", "main_16"]
    lengths = {each.shapes["ids"][1] for each in served.check.tried_on}
    assert lengths == {1, 2, 3, 4, 5, 6, 15, 16}
    # Both functions need the rewrite of `-ids`, which is told once.
    assert [each.op for each in served.fix.workarounds].count("aten.neg.default") == 1
    mlirinspect.emit(served.path, "torch", output="fixed.mlir")
    assert copies_of_the_table(Path("fixed.mlir").read_text()) == 1


def test_a_later_check_takes_each_length_that_is_served_and_no_other(served):
    for length in (4, 7):
        ids = np.arange(2 * length).reshape(2, length)
        run = mlirinspect.check(served.path, inputs={"ids": ids}, output=f"at{length}")
        assert run.status == "lowered"
        assert run.check.outputs[0].actual_type == f"float32[2, {length}, 6]"
    for shape in ((2, 17), (3, 4)):
        with pytest.raises(mlirinspect.InputError, match="the run serves seq up to 16"):
            mlirinspect.check(served.path, inputs={"ids": np.zeros(shape, int)})


def test_the_script_makes_the_same_functions_and_serves_any_length(causal, served):
    script = runpy.run_path(served.path / "workarounds.py")
    model, args, shapes = runpy.run_path(causal)["build"]()
    ir = str(script["export_and_import"](model, *args, dynamic_shapes=shapes))
    assert re.findall(r"func.func @(\w+)", ir) == ["main_4", "main_16"]
    assert copies_of_the_table(ir) == 1

    def call(name, ids):
        assert ids.shape == (2, int(name.removeprefix("main_")))
        return [each.detach().numpy() for each in model(torch.from_numpy(ids))]

    ids = torch.randint(50, (2, 9))
    outputs = script["serve"](call, ids.numpy())
    torch.testing.assert_close(tuple(map(torch.from_numpy, outputs)), model(ids))
    with pytest.raises(ValueError, match="the functions serve 1 to 16"):
        script["serve"](call, np.zeros((2, 17), int))


def test_a_dynamic_root_cause_leads_to_sizes_and_ends_the_search(causal):
    done = cli("fix", causal, "-o", "run")
    assert done.returncode == 1 and "so the search stopped there" in done.stdout
    assert f"next:   mlirinspect fix {causal} --sizes seq=5\n" in done.stdout
    [suggested] = suggested_commands(mlirinspect.Run("run"))
    assert suggested.label == "Next" and "--sizes" in suggested.in_run
    assert not Path("run/workarounds.py").exists()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.mean(1),
        lambda x: x.amax(1),
        lambda x: x[:, -1] + 1,
        lambda x: x.softmax(1),
        lambda x: torch.cat([x, x], 1),
    ],
)
def test_padding_is_not_used_where_it_changes_the_result(search, function):
    sizes = sizes_of(search, function)
    assert not sizes.pads and sizes.why_not_padded.startswith("padded from")


def test_a_mask_makes_padding_right(search):
    def masked_mean(x, mask):
        return (x * mask).sum(1) / mask.sum(1), x[:, :, None] * x[:, None]

    shapes = {"args": SEQ["args"] * 2}
    sizes = sizes_of(search, masked_mean, X, torch.ones(2, 5, dtype=torch.bool), shapes=shapes)
    assert sizes.pads and sizes.output_axes == ((), (1, 2))


def test_a_derived_size_follows_its_dimension(search):
    shapes = {"args": ({1: (seq := Dim("seq", max=32))}, {0: 2 * seq})}
    sizes = sizes_of(search, lambda x, y: x + y[::2], X, torch.ones(10), shapes=shapes)
    assert not sizes.pads and "derived" in sizes.why_not_padded


def test_another_dimension_is_made_static_if_that_is_allowed(search):
    shapes = {"args": ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)}
    options = {"sizes": "args_0:1=4", "shapes": shapes, "allow": ("static",)}
    assert sizes_of(search, lambda x: x[1:] * 2, X.T, **options).pads


@pytest.mark.parametrize(
    ("sizes", "shapes", "said"),
    [
        ("seq=64", SEQ, "not exported for seq=64"),
        ("sqe=4", SEQ, "no dynamic dimension of the model"),
        ("seq=4", None, "the model has no dynamic dimension"),
        ("seq=0", SEQ, "cannot read --sizes"),
        ("16,64", SEQ, "cannot read --sizes"),
        (["seq=4", "batch=2"], SEQ, "one dimension"),
    ],
)
def test_sizes_that_cannot_be_served_are_bad_input(sizes, shapes, said):
    with pytest.raises(mlirinspect.InputError, match=said):
        mlirinspect.fix(Calling(torch.relu), X, dynamic_shapes=shapes, sizes=sizes)
    assert not Path("reports").exists()


@given(st.sets(st.integers(1, 40), min_size=1), st.data())
def test_the_least_size_that_holds_the_inputs_is_called(sizes, data):
    length = data.draw(st.integers(1, max(sizes)))
    x, called = np.arange(1, 2 * length + 1).reshape(2, length), []

    def call(size, inputs):
        called.append(size)
        assert inputs[0] == 7 and inputs[1].shape == (2, size) and not inputs[1][:, length:].any()
        return [inputs[1].T, inputs[1].sum(1)]

    turned, total = call_at_size(call, [7, x], list(sizes), [[1]], [[0], []])
    assert called == [min(each for each in sizes if each >= length)]
    assert np.array_equal(turned, x.T) and np.array_equal(total, x.sum(1))


def test_the_script_serves_the_same_sizes_when_it_is_given_back(served, causal):
    run = mlirinspect.check(causal, workarounds=served.path / "workarounds.py")
    assert (run.status, run.manifest.sizes) == ("lowered", served.manifest.sizes)
    assert "padded lengths" in {each.name for each in run.check.tried_on}
    assert "@main_4" in run.step(0).ir and "@main_16" in run.step(0).ir
