import pytest

from mlirinspect.api.planning.passes import make_plan
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ImportOptions, LoweringOptions
from mlirinspect.records.pipeline import SOURCE_STAGE, load_pipeline
from mlirinspect.records.workaround import Request
from mlirinspect.toolchain.execution.executor import Executor
from mlirinspect.workarounds.compiler import Budget, Compiler
from mlirinspect.workarounds.fixer import find_workarounds


@pytest.fixture
def search(toolchain, tmp_path):
    """The search through TOSA, without the run, the report and the fresh process that follow it."""
    plan = make_plan(load_pipeline("tosa"), SOURCE_STAGE, LoweringOptions(), toolchain)
    limits = Limits(seconds=60)
    tools = toolchain, Executor(toolchain, limits), plan.passes, ImportOptions(), limits, tmp_path

    def run(module, *args, dynamic_shapes=None, budget=600, **request):
        model = Model(module.eval(), args, dynamic_shapes=dynamic_shapes)
        compiler = Compiler(*tools, 600, Budget(budget))
        return find_workarounds(model, "model", compiler, Request(**request), Progress())

    return run
