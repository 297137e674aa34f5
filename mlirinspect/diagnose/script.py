"""The repro as a Python script that needs only torch and torch-mlir."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mlirinspect.diagnose.case import Case
from mlirinspect.diagnose.folder import SCRIPT, Folder
from mlirinspect.diagnose.lab import Lab
from mlirinspect.diagnose.native import ended_as
from mlirinspect.diagnose.python_text import Inexpressible, Parameter, module_text, operator_of
from mlirinspect.failure import headline
from mlirinspect.ir.graph import Graph
from mlirinspect.pipeline import Pass, pipeline_text
from mlirinspect.process import Limits, run_program, scratch_folder
from mlirinspect.run import Run
from mlirinspect.sources.schemas import schemas_of

_IMPORT_LIMITS = Limits(seconds=300)

_SCRIPT = """\
# {message}
import torch
from torch_mlir import fx
from torch_mlir.passmanager import PassManager


{model}
module = fx.export_and_import(Repro(), *inputs, dynamic_shapes=dynamic_shapes)
print(module, flush=True)
for pipeline in [
{pipelines}
]:
    PassManager.parse(pipeline, module.context).run(module.operation)
"""


def python_module(graph: Graph) -> str:
    """The class `Repro` with its `inputs` and `dynamic_shapes`. May raise Inexpressible."""
    return module_text(graph, _schemas(map(operator_of, graph.work)))


def offer_script(case: Case, folder: Folder, run: Run, lab: Lab) -> str | None:
    """Add the script to the folder if it fails as the case does, or else say why not."""
    try:
        model = python_module(case.graph)
    except Inexpressible as why:
        return str(why)
    text = _SCRIPT.format(
        message=ascii(headline(case.failure.message))[1:-1].replace("\\'", "'"),
        model=model,
        pipelines="\n".join(f"    {json.dumps(each)}," for each in _pipelines(case.passes, run)),
    )
    lab.check_budget()
    with scratch_folder() as scratch:
        Path(scratch, SCRIPT).write_text(text, encoding="utf-8")
        limits = replace(lab.limits, seconds=60) if case.failure.kind.is_runaway else _IMPORT_LIMITS
        finished = run_program([sys.executable, SCRIPT], limits, folder=Path(scratch))
    if not finished.stdout:
        return "PyTorch does not export it"
    if not ended_as(finished, case.failure):
        return "exported again, it does not fail the same way"
    folder.offer(SCRIPT, text, f"python {SCRIPT}")
    return None


def _pipelines(passes: Sequence[Pass], run: Run) -> list[str]:
    """One for each stage: by name, unless the user has edited its passes."""
    manifest = run.manifest
    edited = manifest.options.set or manifest.options.skip
    written = passes if edited else manifest.pipeline.passes
    stages = dict.fromkeys(each.stage for each in passes)
    return [pipeline_text(each for each in written if each.stage == stage) for stage in stages]


def _schemas(operators: Iterable[str]) -> dict[str, list[Parameter]]:
    if "torch" in sys.modules:
        return schemas_of(operators)
    command = [sys.executable, "-P", "-m", "mlirinspect.sources.schemas", *operators]
    finished = run_program(command, _IMPORT_LIMITS)
    if finished.ending.status != 0:
        raise Inexpressible("torch cannot be imported")
    schemas: dict[str, list[Parameter]] = json.loads(finished.stdout)
    return schemas
