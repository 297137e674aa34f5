"""The repro as a Python script that needs only torch and torch-mlir."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace

from mlirinspect.diagnose.case import Case
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.ir.graph import Graph
from mlirinspect.process import Finished, Limits, run_program, scratch_folder
from mlirinspect.pytorch.schemas import look_up_schemas
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.repro.folder import SCRIPT, ReproFolder
from mlirinspect.repro.native import ended_as
from mlirinspect.repro.python_text import Inexpressible, module_text, operator_of
from mlirinspect.run import Run

_IMPORT_LIMITS = Limits(seconds=300)
_SCRIPT = """\
# {message}
{imports}


{model}
module = fx.export_and_import(Repro(), *inputs, dynamic_shapes=dynamic_shapes)
print(module, flush=True)
for pipeline in [
{pipelines}
]:
    PassManager.parse(pipeline, module.context).run(module.operation)
"""
_IMPORTS = """\
import torch
from torch_mlir import fx
from torch_mlir.passmanager import PassManager"""


def script_text(
    graph: Graph, failure: Failure, passes: Sequence[Pass], run: Run, imports: str = _IMPORTS
) -> str:
    """It defines `Repro` and `inputs`, and lowers them into `module`. May raise Inexpressible."""
    return _SCRIPT.format(
        message=ascii(failure.brief)[1:-1].replace("\\'", "'"),
        imports=imports,
        model=module_text(graph, look_up_schemas(map(operator_of, graph.work))),
        pipelines="\n".join(f"    {json.dumps(each)}," for each in _pipelines(passes, run)),
    )


def try_script(text: str, folder: ReproFolder, limits: Limits = _IMPORT_LIMITS) -> Finished:
    """Run it beside the folder's other files."""
    with scratch_folder() as scratch:
        if folder.path.exists():
            shutil.copytree(folder.path, scratch, dirs_exist_ok=True)
        (scratch / SCRIPT).write_text(text, encoding="utf-8")
        return run_program([sys.executable, SCRIPT], limits, folder=scratch)


def without_script(blocker: Blocker, why: object) -> Blocker:
    return blocker.with_note(f"There is no Python script: {why}.")


def offer_script(
    blocker: Blocker, case: Case, folder: ReproFolder, run: Run, experiments: Experiments
) -> Blocker:
    """Add the script to the folder if it fails as the case does, or else note why not."""
    try:
        text = script_text(case.graph, case.failure, case.passes, run)
    except Inexpressible as why:
        return without_script(blocker, why)
    experiments.check_budget()
    limits = (
        replace(experiments.limits, seconds=60) if case.failure.kind.is_runaway else _IMPORT_LIMITS
    )
    finished = try_script(text, folder, limits)
    if not finished.stdout:
        return without_script(blocker, "PyTorch does not export it")
    if not ended_as(finished, case.failure):
        return without_script(blocker, "exported again, it does not fail the same way")
    folder.offer(SCRIPT, text, f"python {SCRIPT}")
    return blocker


def _pipelines(passes: Sequence[Pass], run: Run) -> list[str]:
    """One for each stage: by name, unless the user has edited its passes."""
    manifest = run.manifest
    written = passes if manifest.options.edits_passes else manifest.pipeline.passes
    stages = dict.fromkeys(each.stage for each in passes)
    return [pipeline_text(each for each in written if each.stage == stage) for stage in stages]
