"""Stages, and the pipelines made of them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from mlirinspect.errors import InputError, suggest
from mlirinspect.records.pipeline.passes import Pass, parse_passes

SOURCE_STAGE = "torch"
"""Every pipeline starts at this stage. No pass leads to it."""
LLVM_STAGE = "llvm"
"""A lowering stops at this stage by default, and its IR can be run."""
COMPILED_STAGE = "vmfb"
"""This stage of IREE's writes a module for its runtime."""
LOG_STAGE = "log"
"""Every step of a dump log belongs to this stage."""


@dataclass(frozen=True)
class Stage:
    """A named level of the IR, and the passes that reach it."""

    name: str
    passes: tuple[Pass, ...]
    dialects: tuple[str, ...] = ()
    """A source with ops of these dialects is taken to be at this stage already."""
    leaves: tuple[str, ...] = ()
    """Only these dialects, or single ops, may remain after the stage.

    If there are none, any may.
    """

    @property
    def has_phases(self) -> bool:
        return any(each.phase for each in self.passes)


@dataclass(frozen=True)
class Pipeline:
    name: str
    stages: tuple[Stage, ...]
    description: str = ""

    @classmethod
    def from_text(cls, text: str) -> "Pipeline":
        """Parse MLIR's own notation into a pipeline of one stage."""
        return cls("custom", (Stage("custom", parse_passes(text)),))

    @property
    def stage_names(self) -> tuple[str, ...]:
        return (SOURCE_STAGE, *(stage.name for stage in self.stages))

    @property
    def passes(self) -> tuple[Pass, ...]:
        return tuple(
            replace(each, stage=stage.name, leaves=stage.leaves * (number == len(stage.passes)))
            for stage in self.stages
            for number, each in enumerate(stage.passes, 1)
        )

    @property
    def has_phases(self) -> bool:
        return any(stage.has_phases for stage in self.stages)

    def without_pass(self, name: str) -> "Pipeline":
        kept = ([each for each in stage.passes if each.name != name] for stage in self.stages)
        stages = (replace(s, passes=tuple(p)) for s, p in zip(self.stages, kept, strict=True))
        return replace(self, stages=tuple(stages))

    def position(self, stage: str) -> int:
        if stage not in self.stage_names:
            hint = suggest(stage, self.stage_names)
            raise InputError(f"the {self.name} pipeline has no stage '{stage}'", hint)
        return self.stage_names.index(stage)

    def between(self, start: str, target: str | None) -> "Pipeline":
        """Keep the stages after `start`, up to `target`: by default `llvm`, or else the last."""
        target = target or (LLVM_STAGE if LLVM_STAGE in self.stage_names else self.stage_names[-1])
        first, last = self.position(start), self.position(target)
        if first > last:
            raise InputError(
                f"the source is at stage '{start}', which comes after '{target}'",
                "Choose a later stage with --to, or say where the source is with --from.",
            )
        return replace(self, stages=self.stages[first:last])

    def stage_of(self, dialects: Collection[str]) -> str | None:
        """Find the earliest stage that ops of these dialects belong to."""
        if SOURCE_STAGE in dialects:
            return SOURCE_STAGE
        return next((s.name for s in self.stages if any(d in dialects for d in s.dialects)), None)
