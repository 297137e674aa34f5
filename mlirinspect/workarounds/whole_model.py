"""Tries a whole model with its workarounds, by the same judge as `check`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import fx

from mlirinspect.diagnose.numerics.judge import Compared, Judge
from mlirinspect.diagnose.numerics.levels import compiled_with_levels
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.errors import InputError
from mlirinspect.files import checksum
from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.internals import quantised_tensor
from mlirinspect.pytorch.modes.levels import levels_made_by
from mlirinspect.pytorch.tensors import to_numpy, to_torch
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE
from mlirinspect.records.values import PYTORCH
from mlirinspect.reference.base import Reference
from mlirinspect.runtime import Execution
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.edge_cases import InputCase
from mlirinspect.workarounds.excerpts import Excerpt, evaluate
from mlirinspect.workarounds.sizes import user_inputs
from mlirinspect.workarounds.transforms.control_flow import MERGES_PATHS
from mlirinspect.workarounds.trials import (
    Expected,
    ImportedGraph,
    Trials,
    Verdict,
    coarsest_precision,
)

ProofKey = tuple[int, tuple[str, ...]]
"""The checksum of an import and the text of the passes tell what was compiled."""


@dataclass
class WholeModel:
    reference: Reference | None = None
    judge: Judge | None = None
    """Without a judge, the model is only lowered."""
    why_not_run: str = ""
    proofs: dict[ProofKey, Compared] = field(default_factory=dict)
    """The run that `fix` makes need not repeat these comparisons."""

    def verdict(self, trials: Trials, programs: Mapping[int | None, Any]) -> Verdict:
        """The exported programs are by their sizes. A model without `--sizes` has one, at None."""
        imported = trials.imported(programs)
        if self.judge and not imported.problem:
            try:
                verdict = self._judged(self.judge, trials, programs, imported)
            except InputError as refusal:
                self.judge, self.why_not_run = None, refusal.message.rstrip(".")
            else:
                if verdict.problem or trials.engine.can_run:
                    imported.file.unlink()
                    return verdict
        return Verdict(trials.refusal_of(imported))

    def _judged(
        self,
        judge: Judge,
        trials: Trials,
        exported: Mapping[int | None, Any],
        imported: ImportedGraph,
    ) -> Verdict:
        engine, origins = trials.engine, imported.origins
        with engine.borrow() as toolchain:
            program = load_program(imported.file, toolchain, engine.limits, weights=False)
        judge.require_comparable(program, origins)
        if engine.can_run:
            how = imported.file, trials.passes, imported.seconds
            with compiled_with_levels(engine, program, *how) as executable:
                compared = judge.verdict(program, origins, executable, engine.runtime.name)
        else:
            compared = judge.verdict(program, origins, _in_pytorch([*exported.values()]), PYTORCH)
        if not (failure := compared.failure):
            self.proofs[checksum(imported.file), tuple(each.text for each in trials.passes)] = (
                compared
            )
            return Verdict(cases=list(dict.fromkeys(each.name for each in compared.check.tried_on)))
        if failure.kind.is_runaway and failure.stage in (JIT_STAGE, EXECUTION_STAGE):
            raise InputError(failure.brief)
        if not compared.results and failure.stage != EXECUTION_STAGE:
            return Verdict(failure.brief)
        assert self.reference
        name, leaves = compared.inputs.name, self.reference.leaves(compared.inputs.inputs)
        return Verdict(f"on {name}, {failure.brief}", InputCase(name, leaves))


def verdict_on_paths(trials: Trials, module: fx.GraphModule, example: Sequence[Any]) -> Verdict:
    """Judge the result of every path, since no input that was tried need have taken a rare one."""
    merges = (each for each in module.graph.nodes if MERGES_PATHS in each.meta.get("custom", ()))
    operands = {each for merge in merges for each in merge.all_input_nodes}
    results = sorted(each for each in operands if each.op == "call_function")
    if not results:
        return Verdict()
    excerpt = Excerpt(excerpts.with_ancestors(results), results)
    values = excerpts.values_at(module, example, excerpt.inputs)
    case = InputCase("a path that is not taken", [values[each] for each in excerpt.inputs])
    wanted = Expected.of_op(excerpt.module, case, coarsest_precision(excerpt.module))
    verdict = trials.verdict(excerpt.module, [wanted] if wanted else [])
    if not verdict.wrong_on:
        return Verdict()
    return Verdict(verdict.problem, InputCase(case.name, example))


def has_shapes_of(program: Any, inputs: Sequence[Any]) -> bool:
    """Tell whether an exported program takes inputs of these shapes."""
    own, given = (
        [x.shape for x in xs if getattr(x, "ndim", 0)] for xs in (user_inputs(program), inputs)
    )
    pairs = (
        pair for shapes in zip(own, given, strict=False) for pair in zip(*shapes, strict=False)
    )
    return all(not isinstance(size, int) or size == other for size, other in pairs)


def _in_pytorch(programs: Sequence[Any]) -> Any:
    """Where the pipeline stops before anything can be run, the rewritten graph still can be."""

    # PyTorch warns once that quantised tensors are deprecated, and only this way can be silenced.
    with quietly():
        quantised_tensor(torch.zeros(1, dtype=torch.int8), 1.0, 0)

    def execute(inputs: Sequence[Array]) -> Execution:
        exported = next((each for each in programs if has_shapes_of(each, inputs)), programs[0])
        arguments = exported.graph.find_nodes(op="placeholder")
        given = iter(inputs)
        leaves = [
            node.meta["val"]
            if node.meta["val"] is None or isinstance(node.meta["val"], str)
            else to_torch(next(given).copy())
            for node in arguments[len(arguments) - len(exported.graph_signature.user_inputs) :]
        ]
        run = partial(evaluate, exported.graph_module, leaves)
        outputs = tuple(to_numpy(each) for each in run() if each is not None)
        return Execution(outputs, levels=partial(levels_made_by, run))

    return execute
