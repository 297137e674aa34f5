"""A source of IR once it is imported: how it does as it is, and its translation into a model."""

import contextlib
from functools import cached_property
from pathlib import Path

import numpy as np

from mlirinspect.api.checking import SECONDS_TO_RUN
from mlirinspect.api.planning.plan import Plan
from mlirinspect.api.references import reference_for
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.judge import Compared, Judge
from mlirinspect.diagnose.numerics.levels import compiled_with_levels
from mlirinspect.diagnose.numerics.loading import load_program, with_blobs
from mlirinspect.errors import InputError
from mlirinspect.ir import roles
from mlirinspect.ir.arrays import describe
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.text import dialect_of
from mlirinspect.process.machine import usable_memory
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.records.workaround import FixRequest, Workaround
from mlirinspect.reference.base import Reference
from mlirinspect.reference.evaluated import IrReference
from mlirinspect.reference.generation import check_ranges
from mlirinspect.reference.inputs import Arrays, made_up_examples
from mlirinspect.reference.program import Program
from mlirinspect.repro.inline_inputs import inputs_in
from mlirinspect.run import format
from mlirinspect.sources.onnx_file.source import OnnxFile
from mlirinspect.views.floats_left import FUSING_STAGES, is_quantised, quantisation_in
from mlirinspect.wording import counted
from mlirinspect.workarounds.translation import elided
from mlirinspect.workarounds.translation.module import IrModule
from mlirinspect.workarounds.translation.original import Original, Translation

_COPIES_OF_WEIGHTS = 12
"""Made-up weights may fill this part of the memory: the reference, trials and runtime copy them."""


class ImportedSource:
    def __init__(self, plan: Plan, experiments: Experiments, request: FixRequest) -> None:
        """Raise InputError unless the source is one function of the torch dialect."""
        self._source, self._experiments, self._request = plan.source, experiments, request
        self._progress, self._lowering = plan.progress, experiments.lowering
        self._seconds = plan.options.get("timeout") or SECONDS_TO_RUN
        self._require_torch_dialect()
        self.program = self._load(self._lowering.source_file)
        self._require_one_function()
        self._lifted, self._elided = elided.with_elided_as_arguments(self.program)
        size = sum(map(elided.bytes_of, self._elided.values()))
        self._can_run = size * _COPIES_OF_WEIGHTS < usable_memory()
        self.why_not_run = "" if self._can_run else "its elided weights are too large to make up"
        check_ranges(request.check.ranges, self._reference)

    @property
    def elided_constants(self) -> tuple[str, ...]:
        return tuple(self._elided)

    @property
    def notes(self) -> tuple[str, ...]:
        if not (self._elided and self._can_run and self._request.run_model):
            return ()
        weights = counted(len(self._elided), "elided weight")
        return (
            f"Values were made up for {weights}, for the proof alone. The IR has none of them.",
        )

    @property
    def made_up_sizes(self) -> str:
        """Describe the inputs with dynamic dimensions, if the example is made up."""
        pairs = zip(self._reference.example.items(), self.program.arguments, strict=True)
        dynamic = [f"{name} as {describe(x)}" for (name, x), each in pairs if "?" in each.type]
        return ", ".join(dynamic) if self._reference.is_made_up else ""

    @property
    def given_workarounds(self) -> tuple[Workaround, ...]:
        """Word the user's own --dim and --opset, which change the model as any workaround does."""
        if not isinstance(self._source, OnnxFile):
            return ()
        from mlirinspect.workarounds.translation.from_onnx import workarounds_in

        return workarounds_in(self._source.options)

    @cached_property
    def problem(self) -> str:
        """Say what is wrong with the source as it is, if anything."""
        failure = self._lowering.failure or (self.compared and self.compared.failure)
        return failure.brief if failure else ""

    @property
    def has_products_in_floats(self) -> bool:
        """Tell whether a source that lowers is quantised, and yet multiplies floats."""
        experiments, origins = self._experiments, self._lowering.origins
        stage = next((each for each in experiments.plan.stage_names if each in FUSING_STAGES), None)
        if not (stage and is_quantised(origins)):
            return False
        lowered = experiments.source(experiments.plan.between(SOURCE_STAGE, stage).passes).module
        ir = print_generic(lowered, locations=True)
        return bool(quantisation_in(ir, stage, origins).float_products)

    @cached_property
    def judge(self) -> Judge | None:
        if not (self._request.run_model and self._can_run and self._experiments.can_run):
            return None
        try:
            judge = Judge(self._reference, self._request.check)
            judge.require_comparable(self.program, self._lowering.origins)
        except InputError as refusal:
            self.why_not_run = refusal.message.rstrip(".")
            return None
        return judge

    @cached_property
    def compared(self) -> Compared | None:
        """Compile and run the source as it is, if it lowers."""
        if self._lowering.failure or not self.judge:
            return None
        experiments, ir = self._experiments, self._lowering.source_file
        self._progress.status(f"running {self._source.description} as it is")
        filled = print_generic(self._filled(self.program).module) if self._elided else ir
        how = filled, experiments.plan.passes, self._seconds
        with (
            experiments.off_budget(),
            compiled_with_levels(experiments, self.program, *how) as call,
        ):
            runtime = experiments.runtime.name
            return self.judge.verdict(self.program, self._lowering.origins, call, runtime)

    def translation(self) -> Translation:
        """Translate the source into a PyTorch graph, or raise CannotEvaluate."""
        self._progress.status("tracing its ops into a PyTorch graph")
        weights = {f"weight{n}": each for n, each in enumerate(self._made_up.values())}
        origins = self._lowering.origins
        original = Original(self._lifted, origins, self._reference, weights, self._can_run)
        if not self.program.is_onnx:
            return original.translation_by(IrModule(self._lifted, original.names, origins))
        from mlirinspect.workarounds.translation.from_onnx import translation_of

        file = self._source if isinstance(self._source, OnnxFile) else None
        return translation_of(original, file, self._experiments, self._request, self._progress)

    def kept(self) -> Path:
        """Return the file with which a later check of the run compares."""
        if self._source.original:
            return self._source.original
        if not isinstance(self._source, OnnxFile):
            return self._lowering.source_file
        file = self._lowering.source_file.with_name(format.ORIGINAL)
        # A model of more than 2 GB has no reference.
        with contextlib.suppress(ValueError):
            file.write_bytes(self._source.unconverted().onnx_model().SerializeToString())
        return file

    @cached_property
    def _reference(self) -> Reference:
        if not self._elided:
            source = self._source
            source = source.unconverted() if isinstance(source, OnnxFile) else source
            return reference_for(source, self.program, inputs_in(source.file), self._experiments)
        slots = {f"arg{n}": each for n, each in enumerate(self.program.arguments)}
        example = None if self._can_run else made_up_examples(slots)[0]
        original = self._load(self._source.original) if self._source.original else self.program
        return IrReference(self._source.description, slots, example, lambda: self._filled(original))

    @cached_property
    def _made_up(self) -> Arrays:
        make = elided.made_up_weight if self._can_run else elided.shape_only
        return {name: make(each, seed) for seed, (name, each) in enumerate(self._elided.items())}

    def _filled(self, program: Program) -> Program:
        blobs = {
            elided.resource_of(name): each.reshape(-1).view(np.uint8).data
            for name, each in self._made_up.items()
        }
        return with_blobs(program, blobs)

    def _load(self, file: Path) -> Program:
        return load_program(
            file, self._experiments.toolchain, self._experiments.limits, weights=True
        )

    def _require_torch_dialect(self) -> None:
        ops, name = {each.op for each in self._lowering.origins}, self._source.description
        others = sorted(set(map(dialect_of, ops)) - {"builtin", "func", "torch"})
        if "torch.nn_module" in ops:
            hint = "Lower it, and give fix what `mlirinspect emit RUN torch-backend` writes."
            raise InputError(f"fix rewrites a function, and {name} is a TorchScript module", hint)
        if others or "func.return" not in ops:
            what = f"has ops of {', '.join(others)}" if others else "has no such function"
            hint = "Give the model, or its IR from before any conversion to a backend."
            if (file := self._source.file) and (beside := file.with_name("torch.mlir")).is_file():
                hint = f"Give it {beside}."
            raise InputError(
                f"fix rewrites a function of the torch dialect, and {name} {what}", hint
            )

    def _require_one_function(self) -> None:
        functions = self.program.graph.functions
        public = [each for each in functions if not roles.attribute(each, "sym_visibility")]
        if len(public) > 1:
            message = f"fix rewrites one function, and {self._source.description} has {len(public)}"
            raise InputError(message, "Put each public function in a file of its own.")
