"""The repro as a Python script that needs only torch and torch-mlir."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from mlirinspect.diagnose.case import Case
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.weights import elide_weights
from mlirinspect.process import Finished, Limits, run_program, scratch_folder
from mlirinspect.pytorch.schemas import look_up_schemas
from mlirinspect.records.failure import Failure
from mlirinspect.records.findings import NewFile
from mlirinspect.records.pipeline import Pass, pipeline_text
from mlirinspect.repro.native import ended_as
from mlirinspect.repro.python_text import NoScript, module_text, operators_in
from mlirinspect.run.format import Manifest

SCRIPT = "repro.py"
_IMPORT_LIMITS = Limits(seconds=300)
_SCRIPT = """\
# {message}
{imports}


{model}
module = fx.export_and_import(Repro(), *inputs, dynamic_shapes=dynamic_shapes{options})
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
    graph: Graph,
    failure: Failure,
    passes: Sequence[Pass],
    manifest: Manifest,
    imports: str = _IMPORTS,
) -> str:
    """Write a script that lowers its `Repro` and `inputs` into `module`. May raise NoScript."""
    return _SCRIPT.format(
        message=ascii(elide_weights(failure.brief))[1:-1].replace("\\'", "'"),
        imports=imports,
        options="".join(f", {each}" for each in _import_options(manifest.given)),
        model=module_text(graph, look_up_schemas(operators_in(graph))),
        pipelines="\n".join(f"    {json.dumps(each)}," for each in _pipelines(passes, manifest)),
    )


def try_script(
    text: str, beside: Iterable[NewFile] = (), limits: Limits = _IMPORT_LIMITS
) -> Finished:
    with scratch_folder() as scratch:
        for file in (*beside, script_file(text)):
            (scratch / file.name).write_bytes(file.content)
        return run_program([sys.executable, SCRIPT], limits, folder=scratch)


def script_file(text: str) -> NewFile:
    return NewFile("python", SCRIPT, text.encode(), f"python {SCRIPT}")


def failing_script(case: Case, experiments: Experiments) -> NewFile:
    """Write a script, and see it fail as the case does. May raise NoScript."""
    text = script_text(case.graph, case.failure, case.passes, experiments.lowering.manifest)
    experiments.check_budget()
    hangs = case.failure.kind.is_runaway
    finished = try_script(
        text, (), replace(experiments.limits, seconds=60) if hangs else _IMPORT_LIMITS
    )
    if not finished.stdout:
        raise NoScript("PyTorch does not export it")
    if not ended_as(finished, case.failure):
        raise NoScript("exported again, it does not fail the same way")
    return script_file(text)


def _import_options(given: Mapping[str, object]) -> Iterator[str]:
    """Write the run's import options as arguments of `fx.export_and_import`."""
    if given.get("decomposition_table", "default") != "default":
        # The script's ops are those that the table has left, so it has nothing more to do.
        yield "decomposition_table={}"
    for name in ("strict", "import_symbolic_shape_expressions", "experimental_support_mutation"):
        if given.get(name):
            yield f"{name}=True"


def _pipelines(passes: Sequence[Pass], manifest: Manifest) -> list[str]:
    """Write a pipeline for each stage: by name, unless the user has edited its passes."""
    written = passes if manifest.options.edits_passes else manifest.pipeline.passes
    written = [each for each in written if not each.is_own]
    stages = dict.fromkeys(each.stage for each in passes)
    return [pipeline_text(each for each in written if each.stage == stage) for stage in stages]
