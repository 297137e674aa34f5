import json
import runpy
import shlex
from pathlib import Path

import pytest
import torch

import mlirinspect
from mlirinspect.run import Run
from mlirinspect.views.json.run import fix_json
from tests.support import EXAMPLES, cli
from tests.test_compatibility import promised
from tests.workarounds.support import Calling

LAYER = EXAMPLES / "message_passing.py"


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    done = cli("fix", LAYER, "-o", tmp_path_factory.mktemp("fixed"), "--json")
    assert done.returncode == 0
    return json.loads(done.stdout)


def test_each_workaround_has_its_line_its_cost_and_its_evidence(fixed):
    scatter, acos = fixed["workarounds"]
    assert (fixed["status"], fixed["unfixed"], fixed["fix_notes"]) == ("lowered", [], [])
    assert [each["matches"] for each in fixed["check"]["outputs"]] == [True]
    assert "ties and zeros" in fixed["checked_on"]
    assert "index_add" in scatter["places"][0]["source"]
    assert scatter["quadratic"]
    assert scatter["after"]["largest_tensor"] > scatter["before"]["largest_tensor"]
    assert "negative indices" in scatter["checked_on"]
    # Near 1e25 a right sum is off by far more than the error that is stated.
    assert "extreme sizes" in scatter["extremes"] and "extreme sizes" not in scatter["checked_on"]
    assert (acos["op"], acos["functions"]) == ("aten.acos.default", ["acos_by_atan"])
    assert 0 < acos["max_abs_error"] < 1e-5


def test_the_script_serves_other_sizes_and_holds_only_what_was_used(fixed):
    text, script = Path(fixed["script"]).read_text(), runpy.run_path(fixed["script"])
    assert "import mlirinspect" not in text and "from mlirinspect" not in text
    assert "asin_by_atan" not in script
    model, _ = runpy.run_path(str(LAYER))["build"]()
    args = torch.randn(9, 4), torch.randint(9, (2, 30))
    program = script["apply"](torch.export.export(model, args))
    torch.testing.assert_close(program.module()(*args), model(*args))
    assert "torch.aten" not in str(script["export_and_import"](model, *args, output_type="tosa"))


def test_a_failing_lower_suggests_fix_with_its_options():
    done = cli("lower", LAYER, "--to", "tosa", "--no-diagnose", "-o", "r")
    assert shlex.join(["mlirinspect", "fix", str(LAYER), "--to", "tosa"]) in done.stdout


def test_what_cannot_be_fixed_remains_a_blocker_with_what_was_tried():
    model = Calling(lambda x: torch.special.airy_ai(torch.asin(x)))
    run = mlirinspect.fix(model, torch.rand(4))
    assert [each.op for each in run.fix.workarounds] == ["aten.asin.default"]
    [left] = run.fix.unfixed
    assert (run.status, left.op) == ("failed", "aten.special_airy_ai.default")
    assert left.tried and not run.fix.checked_on
    assert ["airy_ai" in each.title for each in run.blockers] == [True]
    assert set(fields_of(fix_json(run, run.fix))) == promised("json-of-fix")


def fields_of(value, path=""):
    if isinstance(value, list | tuple):
        yield from (field for each in value for field in fields_of(each, f"{path}[]"))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield (field := f"{path}.{key}".removeprefix("."))
            yield from fields_of(inner, field)


def test_a_model_that_needs_nothing_gets_no_script():
    run = mlirinspect.fix(Calling(torch.tanh), torch.randn(3), output="r")
    assert (run.status, run.fix.workarounds, run.fix.script) == ("lowered", (), None)
    assert Run("r").check.outputs[0].matches


@pytest.mark.parametrize(
    ("options", "words"),
    [({"allow": "statc"}, "static"), ({"rtol": -1}, "--rtol")],
)
def test_bad_input_leaves_nothing(options, words):
    with pytest.raises(mlirinspect.InputError, match=words):
        mlirinspect.fix(EXAMPLES / "slice_negative.mlir", output="r", **options)
    assert not Path("r").exists()
