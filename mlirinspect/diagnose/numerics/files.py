"""The folder of a blocker that shows only when the code runs."""

import json
import re
import shlex
import sys
from dataclasses import replace

from mlirinspect.blocker import Blocker, ReproFile
from mlirinspect.diagnose.folder import REPRO, SCRIPT, Folder, repro_folder
from mlirinspect.diagnose.numerics.bench import Bench
from mlirinspect.diagnose.numerics.reference import Reference, name_outputs
from mlirinspect.diagnose.numerics.repro import Repro
from mlirinspect.diagnose.python_text import Inexpressible
from mlirinspect.diagnose.repro_text import tidy
from mlirinspect.diagnose.script import python_module
from mlirinspect.pipeline import SOURCE_STAGE, pipeline_text, shipped_pipelines
from mlirinspect.process import Limits, run_program
from mlirinspect.run import Run, format

_SCRIPT_LIMITS = Limits(seconds=300)
_SCRIPT = """\
# {message}
import ctypes
from pathlib import Path

import numpy as np
import torch
from torch_mlir import fx, runtime
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.passmanager import PassManager


{model}
expected = Repro()(*inputs).numpy()

module = fx.export_and_import(Repro(), *inputs, dynamic_shapes=dynamic_shapes)
print(module, flush=True)
for pipeline in [
{pipelines}
]:
    PassManager.parse(pipeline, module.context).run(module.operation)

result = runtime.get_ranked_memref_descriptor(np.empty_like(expected))
memrefs = [result, *(runtime.get_ranked_memref_descriptor(each.numpy()) for each in inputs)]
engine = ExecutionEngine(module)
engine.invoke("main", *(ctypes.pointer(ctypes.pointer(each)) for each in memrefs))
actual = runtime.ranked_memref_to_numpy(ctypes.pointer(result))
np.testing.assert_allclose(actual, expected, rtol={rtol:g}, atol={atol:g}, strict=True)
"""
_INPUTS = (
    'arrays = np.load(Path(__file__).with_name("inputs.npz"))\n'
    "inputs = tuple(torch.from_numpy(array) for array in arrays.values())"
)


def write_folder(blocker: Blocker, number: int, repro: Repro, run: Run, bench: Bench) -> Blocker:
    """The blocker with its files; confirmed if the text that is written fails the same way."""
    ir = tidy(bench.lab.custom_syntax(repro.program.module) or "")
    inputs = {f"arg{index}": array for index, array in enumerate(repro.inputs.values())}
    replayed = bench.executor.run(ir, bench.passes, list(inputs.values()))
    if blocker.mismatch:
        confirmed = bool(replayed.outputs and not repro.judge(replayed.outputs).matches)
    else:
        ended = replayed.failure
        confirmed = bool(ended and ended.signature == blocker.failure.signature)
    if not confirmed:
        return with_note(blocker, "Its repro did not fail the same way in a fresh process.")

    folder = Folder(run, number, blocker.op, bench.lab)
    command = _command(blocker, repro, run, bench)
    folder.offer(REPRO, f"// {blocker.failure.message}\n// $ {command}\n{ir}", command)
    Reference(inputs, name_outputs(repro.expected)).store_in(folder.path)
    if blocker.mismatch and (why_not := _offer_script(blocker, repro, folder, run, bench)):
        blocker = with_note(blocker, f"There is no Python script: {why_not}.")
    data = (
        ReproFile(role, f"{repro_folder(number, blocker.op)}/{name}")
        for role, name in (("inputs", format.INPUTS), ("expected", format.EXPECTED))
    )
    return replace(blocker, confirmed=True, files=(*folder.files, *data))


def with_note(blocker: Blocker, note: str) -> Blocker:
    return replace(blocker, notes=(*blocker.notes, note))


def _is_as_shipped(run: Run) -> bool:
    manifest = run.manifest
    edited = manifest.options.set or manifest.options.skip
    return not edited and shipped_pipelines().get(manifest.pipeline.name) == manifest.pipeline


def _command(blocker: Blocker, repro: Repro, run: Run, bench: Bench) -> str:
    words = ["mlirinspect", "check", REPRO, "--inputs", format.INPUTS]
    if _is_as_shipped(run):
        words += ["--pipeline", run.manifest.pipeline.name]
    else:
        words += ["--pass-pipeline", pipeline_text(bench.passes)]
    if blocker.mismatch and repro.to_scale:
        words += ["--atol", f"{blocker.mismatch.values.atol:.2g}"]
    if blocker.kind.is_runaway:
        words += ["--timeout", "10"]
    return shlex.join(words)


def _offer_script(
    blocker: Blocker, repro: Repro, folder: Folder, run: Run, bench: Bench
) -> str | None:
    """Add a script that needs only torch and torch-mlir, or else say why not."""
    assert blocker.mismatch
    try:
        model = python_module(repro.program.graph)
    except Inexpressible as why:
        return str(why)
    named = run.manifest.pipeline.between(SOURCE_STAGE, "llvm") if _is_as_shipped(run) else None
    passes = named.passes if named else bench.passes
    stages = dict.fromkeys(each.stage for each in passes)
    pipelines = (pipeline_text(each for each in passes if each.stage == name) for name in stages)
    text = _SCRIPT.format(
        message=blocker.failure.message,
        model=re.sub(r"(?m)^inputs = .*", _INPUTS, model),
        pipelines="\n".join(f"    {json.dumps(each)}," for each in pipelines),
        rtol=blocker.mismatch.values.rtol,
        atol=blocker.mismatch.values.atol,
    )
    script = folder.path / SCRIPT
    script.write_text(text, encoding="utf-8")
    finished = run_program([sys.executable, SCRIPT], _SCRIPT_LIMITS, folder=folder.path)
    script.unlink()
    if "Not equal to tolerance" not in finished.stderr:
        return "exported again, it does not go wrong the same way"
    folder.offer(SCRIPT, text, f"python {SCRIPT}")
    return None
