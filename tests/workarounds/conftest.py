import pytest
import torch

from mlirinspect.api.planning.passes import make_plan
from mlirinspect.diagnose.engine import Engine
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.importer import import_program
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ImportOptions, LoweringOptions
from mlirinspect.records.pipeline import SOURCE_STAGE, load_pipeline
from mlirinspect.records.workaround import FixRequest
from mlirinspect.workarounds.fixer import find_workarounds
from mlirinspect.workarounds.trials import Trials


@pytest.fixture
def search(toolchain, tmp_path):
    """The search through TOSA, without the run, the report and the fresh process that follow it."""
    plan = make_plan(load_pipeline("tosa"), SOURCE_STAGE, LoweringOptions(), toolchain)

    def run(module, *args, dynamic_shapes=None, budget=600, **request):
        model = Model(module.eval(), args, dynamic_shapes=dynamic_shapes)
        with Engine(plan, toolchain, Limits(seconds=60), jobs=1, budget=budget) as engine:
            trials = Trials(engine, ImportOptions(), tmp_path, 600)
            return find_workarounds(model, "model", trials, FixRequest(**request), Progress())

    return run


@pytest.fixture
def compiled(toolchain, tmp_path):
    """Run a program through TOSA, with none of the search's code."""
    plan = make_plan(load_pipeline("tosa"), SOURCE_STAGE, LoweringOptions(), toolchain)

    def run(program, inputs):
        file = tmp_path / "later.mlirbc"
        assert not import_program(program, file).failure
        with Engine(plan, toolchain, Limits(seconds=60)) as engine, engine.compiled(file) as call:
            return [torch.from_numpy(x) for x in call([x.numpy() for x in inputs]).outputs]

    return run
