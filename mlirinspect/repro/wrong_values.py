"""The folder of a blocker that shows only when the code runs."""

import re
import shlex
from dataclasses import replace

from mlirinspect.diagnose.numerics.reference import Reference, name_outputs
from mlirinspect.diagnose.numerics.repro import Repro
from mlirinspect.diagnose.numerics.runner import PartRunner
from mlirinspect.records.blocker import Blocker, ReproFile
from mlirinspect.records.pipeline import pipeline_text, shipped_pipelines
from mlirinspect.repro.folder import REPRO, SCRIPT, ReproFolder, repro_folder
from mlirinspect.repro.python_text import Inexpressible
from mlirinspect.repro.script import script_text, try_script, without_script
from mlirinspect.repro.text import tidy
from mlirinspect.run import Run, format

_IMPORTS = """\
import ctypes
from pathlib import Path

import numpy as np
import torch
from torch_mlir import fx, runtime
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.passmanager import PassManager"""
_COMPARISON = """
expected = Repro()(*inputs).numpy()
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


def write_folder(
    blocker: Blocker, number: int, repro: Repro, run: Run, runner: PartRunner
) -> Blocker:
    """The blocker with its files; confirmed if the text that is written fails the same way."""
    ir = tidy(runner.experiments.custom_syntax(repro.program.module) or "")
    inputs = {f"arg{index}": array for index, array in enumerate(repro.inputs.values())}
    replayed = runner.executor.run(ir, runner.passes, list(inputs.values()))
    if blocker.mismatch:
        confirmed = bool(replayed.outputs and not repro.judge(replayed.outputs).matches)
    else:
        ended = replayed.failure
        confirmed = bool(ended and ended.signature == blocker.failure.signature)
    if not confirmed:
        return blocker.with_note("Its repro did not fail the same way in a fresh process.")

    folder = ReproFolder(run, number, blocker.op, runner.experiments)
    command = _command(blocker, repro, run, runner)
    folder.offer(REPRO, f"// {blocker.failure.message}\n// $ {command}\n{ir}", command)
    Reference(inputs, name_outputs(repro.expected)).store_in(folder.path)
    if blocker.mismatch:
        blocker = _offer_script(blocker, repro, folder, run, runner)
    folder.offer_issue(blocker)
    data = (
        ReproFile(role, f"{repro_folder(number, blocker.op)}/{name}")
        for role, name in (("inputs", format.INPUTS), ("expected", format.EXPECTED))
    )
    return replace(blocker, confirmed=True, files=(*folder.files, *data))


def _is_as_shipped(run: Run) -> bool:
    manifest = run.manifest
    shipped = shipped_pipelines().get(manifest.pipeline.name)
    return shipped == manifest.pipeline and not manifest.options.edits_passes


def _command(blocker: Blocker, repro: Repro, run: Run, runner: PartRunner) -> str:
    words = ["mlirinspect", "check", REPRO, "--inputs", format.INPUTS]
    if _is_as_shipped(run):
        words += ["--pipeline", run.manifest.pipeline.name]
    else:
        words += ["--pass-pipeline", pipeline_text(runner.passes)]
    if blocker.mismatch and repro.to_scale:
        words += ["--atol", f"{blocker.mismatch.values.atol:.2g}"]
    if blocker.kind.is_runaway:
        words += ["--timeout", "10"]
    return shlex.join(words)


def _offer_script(
    blocker: Blocker, repro: Repro, folder: ReproFolder, run: Run, runner: PartRunner
) -> Blocker:
    assert blocker.mismatch
    try:
        text = script_text(repro.program.graph, blocker.failure, runner.passes, run, _IMPORTS)
    except Inexpressible as why:
        return without_script(blocker, why)
    values = blocker.mismatch.values
    text = re.sub(r"(?m)^inputs = .*", _INPUTS, text)
    text += _COMPARISON.format(rtol=values.rtol, atol=values.atol)
    if "Not equal to tolerance" not in try_script(text, folder).stderr:
        return without_script(blocker, "exported again, it does not go wrong the same way")
    folder.offer(SCRIPT, text, f"python {SCRIPT}")
    return blocker
