"""Decides which passes a lowering runs."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from mlirinspect.errors import InputError, suggest
from mlirinspect.ir.text import dialect_of
from mlirinspect.records.iree_flags import read_flags
from mlirinspect.records.options import LoweringOptions, Options
from mlirinspect.records.pipeline import (
    DEFAULT_PIPELINE,
    LLVM_STAGE,
    SOURCE_STAGE,
    Pass,
    Pipeline,
    load_pipeline,
    named_pipelines,
)
from mlirinspect.records.pipeline.files import shipped_pipeline_file
from mlirinspect.sources import Source
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.codegen.steps import check_codegen, is_codegen


def pipeline_for(
    source: Source, options: Options, lowering: LoweringOptions, ops: Collection[str]
) -> tuple[Pipeline, str]:
    """Choose the pipeline for a source that has these ops and operators, and tell its stage."""
    dialects = set(map(dialect_of, ops))
    pipeline = choose_pipeline(source, options, dialects or [SOURCE_STAGE])
    if other_entry := _entry_for(ops):
        pipeline = _with_entry(pipeline, "", f"-from-{other_entry}")
    return pipeline, _starting_stage(pipeline, lowering, dialects)


def _with_entry(pipeline: Pipeline, old: str, new: str) -> Pipeline:
    """Exchange one shipped way to `torch-backend` for another, by the ends of their names."""
    [before], [after] = (
        shipped_pipeline_file(f"stages/torch-backend{each}.toml").stages for each in (old, new)
    )
    stages = tuple(after if stage == before else stage for stage in pipeline.stages)
    return replace(pipeline, stages=stages)


def _entry_for(ops: Collection[str]) -> str | None:
    """Name the importer that made the IR, if that has its own way to `torch-backend`."""
    if "onnx" in map(dialect_of, ops):
        return "onnx"
    return "torchscript" if "torch.nn_module" in ops or "torch.class_type" in ops else None


def choose_pipeline(source: Source, options: Options, dialects: Collection[str]) -> Pipeline:
    text, name = options.get("pass_pipeline"), options.get("pipeline")
    if text is not None and name:
        raise InputError("--pipeline and --pass-pipeline exclude each other", "Give only one.")
    if text is not None:
        return Pipeline.from_text(text)
    if name:
        return load_pipeline(os.fspath(name))
    stages = {stage for stage in (options.get("from_"), options.get("to")) if stage}
    if source.embedded_pipeline and not stages:
        return Pipeline.from_text(source.embedded_pipeline)
    if source.earlier:
        # A fix of ONNX has no ONNX nodes left.
        return _with_entry(source.earlier.manifest.pipeline, "-from-onnx", "")
    # The default, unless only another pipeline has the stages named or the source's dialects.
    shipped = named_pipelines()
    suitable = [each for each in shipped.values() if stages <= set(each.stage_names)]
    return min(
        suitable or [shipped[DEFAULT_PIPELINE]],
        key=lambda each: each.position(each.stage_of(dialects) or each.stage_names[-1]),
    )


def _starting_stage(pipeline: Pipeline, options: LoweringOptions, dialects: Collection[str]) -> str:
    if options.from_:
        return options.from_
    if not any(stage.dialects for stage in pipeline.stages):
        return SOURCE_STAGE
    detected = pipeline.stage_of(dialects)
    # Upstream's small dialects mark no stage; `llvm` takes them all, and may have begun on them.
    if LLVM_STAGE in pipeline.stage_names and (
        detected is None or (detected == LLVM_STAGE and set(dialects) - {"llvm", "builtin"})
    ):
        return pipeline.stage_names[pipeline.position(LLVM_STAGE) - 1]
    return detected or SOURCE_STAGE


def make_plan(
    pipeline: Pipeline, start: str, options: LoweringOptions, toolchain: Toolchain
) -> Pipeline:
    """Expand the stages to go through into single passes, and apply the user's edits."""
    edits = _Edits(options)
    if phase := next((p for p in pipeline.passes if p.phase and p.name in options.skip), None):
        hint = "Choose where the phases begin and end with --from and --to."
        raise InputError(f"{phase.name} is a phase, and cannot be left out", hint)
    stages = []
    for stage in pipeline.between(start, options.to).stages:
        # Edit twice: first the named pipelines, then the passes that they stand for.
        expanded = _expand(edits.apply(stage.passes), toolchain)
        stages.append(replace(stage, passes=_expand(edits.apply(expanded), toolchain)))
    edits.check_all_used()
    plan = replace(pipeline, stages=tuple(stages))
    check_codegen(plan.passes)
    return plan


def _expand(passes: Sequence[Pass], toolchain: Toolchain) -> tuple[Pass, ...]:
    expanded: list[Pass] = []
    for past_mlir, group in groupby(passes, is_codegen):
        written = list(group)
        expanded += written if past_mlir else toolchain.expand(written)
    return tuple(expanded)


class _Edits:
    def __init__(self, options: LoweringOptions) -> None:
        self._skipped = options.skip
        self._settings = [_parse_setting(setting) for setting in options.set]
        self._legal_ops = ",".join(options.backend_legal_ops)
        self._flags = read_flags(options.iree_flags or "")
        self._seen: set[str] = set()

    def apply(self, passes: Sequence[Pass]) -> list[Pass]:
        self._seen.update(each.name for each in passes)
        edited = [each for each in passes if each.name not in self._skipped]
        edited = [
            replace(each, options=tuple(dict.fromkeys((*each.options, *self._flags))))
            if each.phase
            else each
            for each in edited
        ]
        legal = [
            (each.name, "backend-legal-ops", self._legal_ops)
            for each in edited
            if self._legal_ops and _takes_legal_ops(each.name)
        ]
        for name, key, value in (*legal, *self._settings):
            edited = [
                each.with_option(key, value) if each.name == name else each for each in edited
            ]
        return edited

    def check_all_used(self) -> None:
        for name in (*self._skipped, *(name for name, _, _ in self._settings)):
            if name not in self._seen:
                hint = suggest(name, sorted(self._seen))
                raise InputError(f"no pass '{name}' is among those that would run", hint)
        if self._legal_ops and not any(map(_takes_legal_ops, self._seen)):
            message = "--backend-legal-ops acts in the stage torch-backend, which would not run"
            raise InputError(message, "Leave it out, or start from an earlier stage.")


def _takes_legal_ops(name: str) -> bool:
    return name.endswith("-to-torch-backend-pipeline")


def _parse_setting(setting: str) -> tuple[str, str, str]:
    target, equals, value = setting.partition("=")
    name, _, key = target.partition(".")
    if not (name and key and equals):
        hint = "Write PASS.OPTION=VALUE, as in canonicalize.top-down=false."
        raise InputError(f"cannot read --set '{setting}'", hint)
    return (name, key, f"{{{value}}}" if " " in value and value[0] not in "{\"'" else value)
