"""What a command is to do with a source. It is settled once, and then handed on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from mlirinspect.api.planning.own_program import plan_with
from mlirinspect.api.planning.passes import choose_pipeline
from mlirinspect.diagnose.upstream.lookup import Lookup
from mlirinspect.errors import InputError
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.options import LoweringOptions, Options, given
from mlirinspect.records.pipeline import IREE_PIPELINE, SOURCE_STAGE, Pipeline, load_pipeline
from mlirinspect.sources import Source, resolve
from mlirinspect.toolchain import CompilerLocation, Toolchain


@dataclass(frozen=True)
class Plan:
    source: Source
    options: Options
    """These are the options that the user gave, checked and without blank ones."""
    lowering: LoweringOptions
    """These hold for the lowering: the given options, over those of an earlier run."""
    compiler: CompilerLocation
    lookup: Lookup | None = None
    """With a checkout of torch-mlir, this finds the C++ behind each blocker."""

    @classmethod
    def of(cls, source: object, args: Any, options: Options) -> Self:
        options = given(options)
        resolved = resolve(source, args, options)
        pipeline = choose_pipeline(resolved, options, [SOURCE_STAGE])
        if "iree_flags" in options and not pipeline.has_phases:
            if "pipeline" in options or "pass_pipeline" in options:
                raise InputError("--iree-flags goes only with --pipeline iree", "Leave it out.")
            options, pipeline = options | {"pipeline": IREE_PIPELINE}, load_pipeline(IREE_PIPELINE)
        lowering, compiler = _lowering(resolved, options), CompilerLocation.of(options, pipeline)
        return cls(resolved, options, lowering, compiler, Lookup.of(options))

    @property
    def progress(self) -> Progress:
        return self.options.get("progress", Progress())

    @property
    def limits(self) -> Limits:
        return Limits.of(self.lowering)

    @cached_property
    def pipeline(self) -> Pipeline:
        """This pipeline holds unless the import turns out to be past the torch dialect."""
        return choose_pipeline(self.source, self.options, [SOURCE_STAGE])

    def stages(self, toolchain: Toolchain) -> Pipeline:
        """Expand the stages that a source in the torch dialect would go through."""
        start = self.lowering.from_ or SOURCE_STAGE
        return plan_with(toolchain, self.pipeline, start, self.lowering)


def reaches_torch_backend(options: Options) -> bool:
    """Legal ops are an option of that stage, and mean nothing to a lowering without it."""
    return "pass_pipeline" not in options and options.get("to") != SOURCE_STAGE


def _lowering(source: Source, options: Options) -> LoweringOptions:
    if not source.earlier:
        return LoweringOptions.pick(options)
    earlier = source.earlier.manifest.options
    if "pipeline" in options or "pass_pipeline" in options:
        # These name stages and passes of the pipeline that is being left.
        earlier = replace(earlier, set=(), skip=(), to=None, iree_flags=None)
    if not reaches_torch_backend(options):
        earlier = replace(earlier, backend_legal_ops=())
    return replace(earlier, **LoweringOptions.chosen_in(options))
