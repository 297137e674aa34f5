"""The repros of a blocker that shows only when the code runs: wrong values, a crash or a hang."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.numerics.attribution import UNDETERMINED, attribute
from mlirinspect.diagnose.numerics.blame import Blame
from mlirinspect.diagnose.numerics.culprits import Culprit
from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.diagnose.numerics.wrong_part import Repro, wrong_result
from mlirinspect.diagnose.reduce import reductions
from mlirinspect.diagnose.reduce.reducer import Reducer
from mlirinspect.diagnose.reduce.shapes import shrink_sizes
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op
from mlirinspect.ir.weights import holds_weights, with_ones
from mlirinspect.ir.weights.made_up import made_up
from mlirinspect.ir.weights.stand_ins import is_weight_among, with_stand_ins
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Kind
from mlirinspect.records.findings import NewFile
from mlirinspect.records.options import flags_for
from mlirinspect.records.pipeline import named_pipelines, pipeline_text
from mlirinspect.records.values import Comparison, Mismatch
from mlirinspect.reference.npz import as_npz, name_outputs
from mlirinspect.reference.program import Program
from mlirinspect.repro.driver.stock_tools import stock_script
from mlirinspect.repro.end_to_end import end_to_end_test
from mlirinspect.repro.finish import REPRO, Depth, Example, Problem, Replayed
from mlirinspect.repro.inline_inputs import are_small, input_lines
from mlirinspect.repro.python_text import NoScript, tensor_text
from mlirinspect.repro.script import script_file, script_text, try_script
from mlirinspect.run import format

_MOST_OPS_TO_MAGNIFY = 3
_DRAWS = 8
"""This many sets of made-up values are tried before a repro is called private."""
_REDUCTIONS = (
    reductions.narrow_signatures,
    reductions.replace_weights,
    reductions.forward_operands,
    reductions.tidy_glue,
    reductions.drop_attributes,
    shrink_sizes,
)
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


class WrongValues(Problem):
    def __init__(self, culprit: Culprit, blame: Blame, runner: PartRunner) -> None:
        self._culprit, self._blame, self._runner = culprit, blame, runner
        self._cut = Repro(blame.model.cut(culprit.ops), blame.right)
        self._wrong: Comparison | None = None
        blocker = blame.blocker(culprit)
        with runner.experiments.off_budget():
            if blocker.kind is Kind.MISMATCH:
                self._choose_cut()
        start = (
            self._cut.program.module if self._wrong or blocker.kind is not Kind.MISMATCH else None
        )
        if not start:
            blocker = blocker.with_note("It goes wrong in the model, but not once it is cut out.")
        super().__init__(blocker, start, culprit.ops[-1].id, runner.experiments)
        # Each trial of a hang would cost a whole timeout.
        self.reductions = () if blocker.kind.is_runaway else _REDUCTIONS

    def fails(self, example: Example) -> bool:
        repro = self._repro_of(example)
        if not self._wrong:
            return repro.ends_like(self.blocker.failure, self._runner)
        magnifier = self._culprit.magnifier
        needed = {op.id for op in (*self._culprit.ops, magnifier) if op}
        if needed & self._cut.program.graph.ops.keys() - repro.program.graph.ops.keys():
            return False
        found = repro.mismatch(self._runner)
        return bool(found and found.problem == self._wrong.problem)

    def shareable(self, module: Module) -> Iterator[Example]:
        """Every input is the user's: it is the model's own, or was computed from those."""
        real = self._repro_of(Example(module)).inputs
        is_models = is_weight_among(self.experiments.lowering.origins)
        module = replace(module, aliases=with_ones(module).aliases)
        draws = 1 if self.blocker.kind.is_runaway else _DRAWS
        for seed, as_indices in product(range(draws), (False, True)):
            if as_indices and not any(map(_has_integers, module.walk())):
                continue
            # One seed for all inputs keeps their elements paired. Others pair them anew.
            inputs = {
                key: made_up(array, seed * (1 + index * (seed % 2)), as_indices=as_indices)
                for index, (key, array) in enumerate(real.items())
            }
            weightless = with_stand_ins(
                module, lambda op: is_models(op) or holds_weights(op), seed, as_indices=as_indices
            )
            yield Example(weightless, inputs)

    def replay(self, example: Example, ir: str) -> Replayed | None:
        repro, blocker = self._repro_of(example), self.blocker
        inputs = {f"arg{index}": array for index, array in enumerate(repro.inputs.values())}
        replayed = self._runner.execute(repro.program, repro.inputs, text=ir)
        if self._wrong:
            if not replayed.outputs or (values := repro.judge(replayed.outputs)).matches:
                return None
            magnifier = next(
                iter(self._blame.origins(filter(None, [self._culprit.magnifier]))), None
            )
            stages = tuple(dict.fromkeys(each.stage for each in self._runner.passes))
            mismatch = Mismatch(self._culprit.how, values, magnifier, stages)
            blocker = replace(
                blocker, failure=wrong_result(values, UNDETERMINED, None), mismatch=mismatch
            )
        elif not same_failure(replayed.failure, blocker.failure):
            return None
        command = self._command(blocker, has_inputs=are_small(inputs))
        header = f"// {blocker.failure.message}\n// $ {command}\n"
        header += input_lines(inputs) if are_small(inputs) else ""
        files = (
            NewFile("repro", REPRO, (header + ir).encode(), command),
            NewFile("inputs", format.INPUTS, as_npz(inputs)),
            NewFile("expected", format.EXPECTED, as_npz(name_outputs(repro.expected))),
        )
        return Replayed(blocker, files)

    def add_details(self, depth: Depth) -> None:
        if not self.smallest:
            return
        repro = self._repro_of(self.repro or Example(self.smallest))
        if not self.blocker.mismatch:
            self._try_other_flags(repro)
            return
        origins = [each for op in self._culprit.ops for each in op.origins]
        blamed = attribute(repro, origins, self.experiments.plan, self._runner)
        values = self.blocker.mismatch.values
        self.blocker = replace(
            self.blocker,
            failure=wrong_result(values, blamed.stage, blamed.pass_name),
            other_pipelines=blamed.other_pipelines,
            advised_options=blamed.advised_options,
            notes=self.blocker.notes + blamed.notes,
            mismatch=replace(
                self.blocker.mismatch, stages=blamed.stages, evidence=tuple(blamed.evidence)
            ),
        )
        if not self.repro:
            return
        if self.experiments.plan.has_phases:
            self.files += stock_script(repro, self.files[0], self.blocker.failure, self.experiments)
            return
        self.files += end_to_end_test(
            repro.program.graph, self.blocker.op, [*repro.inputs.values()]
        )
        try:
            self.files += (self._script(repro, values),)
        except NoScript as why:
            self.blocker = self.blocker.with_note(why.note)

    def _try_other_flags(self, repro: Repro) -> None:
        """Code that does not return has no values to follow through the passes."""
        if self.experiments.plan.has_phases and not self.blocker.kind.is_runaway:
            found = attribute(repro, (), self.experiments.plan, self._runner)
            notes = (*self.blocker.notes, *found.evidence, *found.notes)
            self.blocker = replace(self.blocker, notes=notes, advised_options=found.advised_options)

    def _choose_cut(self) -> None:
        """Cut out the culprit with the ops that magnify its error, or alone if they are many."""
        model, culprit = self._blame.model, self._culprit
        cuts = [self._cut, replace(self._cut, to_scale=True)]
        if culprit.path:
            ops = [*culprit.ops, *culprit.path]
            cuts[0] = Repro(model.cut(ops, model.products(ops[-1])), self._blame.right)
        for part in cuts:
            if wrong := part.mismatch(self._runner):
                worst = wrong.samples[0].index if wrong.samples else ()
                shape = next((each.shape for each in part.expected if each.ndim == len(worst)), ())
                self._cut = replace(part, focus=dict(zip(shape, worst, strict=True)))
                self._wrong = wrong
                bridging = Reducer(part.program.module, lambda each: self.fails(Example(each)))
                if (
                    len(Graph(bridging.run([reductions.forward_operands])).work)
                    <= _MOST_OPS_TO_MAGNIFY
                ):
                    return

    def _repro_of(self, example: Example) -> Repro:
        known = self._cut.known | example.stand_ins
        return replace(self._cut, program=Program(example.module), known=known)

    def _command(self, blocker: Blocker, *, has_inputs: bool) -> str:
        manifest = self.experiments.lowering.manifest
        words = [
            "mlirinspect",
            "check",
            REPRO,
            *(() if has_inputs else ("--inputs", format.INPUTS)),
        ]
        is_shipped = named_pipelines().get(manifest.pipeline.name) == manifest.pipeline
        if is_shipped and not manifest.options.edits_passes:
            words += ["--pipeline", manifest.pipeline.name]
            words += flags_for({"iree_flags": manifest.options.iree_flags})
        else:
            words += ["--pass-pipeline", pipeline_text(self._runner.passes)]
        if blocker.mismatch and blocker.mismatch.values.atol:
            words += ["--atol", f"{blocker.mismatch.values.atol:.2g}"]
        if blocker.kind.is_runaway:
            words += ["--timeout", "10"]
        return shlex.join(words)

    def _script(self, repro: Repro, values: Comparison) -> NewFile:
        manifest, failure = self.experiments.lowering.manifest, self.blocker.failure
        text = script_text(repro.program.graph, failure, self._runner.passes, manifest, _IMPORTS)
        inputs = _INPUTS
        if are_small(repro.inputs):
            inputs = f"inputs = [{', '.join(map(tensor_text, repro.inputs.values()))}]"
            text = text.replace("from pathlib import Path\n", "")
        text = re.sub(r"(?m)^inputs = .*", inputs, text)
        text += _COMPARISON.format(rtol=values.rtol, atol=values.atol)
        if "Not equal to tolerance" not in try_script(text, self.files).stderr:
            raise NoScript("exported again, it does not go wrong the same way")
        return script_file(text)


def _has_integers(op: Op) -> bool:
    return any(re.search(r"[su]i\d+>$", each.type) for each in op.operands)
