"""A source with sparse tensors needs another bufferization than the shipped `llvm` stage has."""

import mmap
from dataclasses import replace
from pathlib import Path

from mlirinspect.records.pipeline import Pipeline, shipped_pipeline_file


def adapted_to_sparse(pipeline: Pipeline, bytecode: Path) -> Pipeline:
    [dense] = shipped_pipeline_file("stages/llvm.toml").stages
    if dense not in pipeline.stages or not _has_sparse_tensors(bytecode):
        return pipeline
    [sparse] = shipped_pipeline_file("stages/llvm-sparse.toml").stages
    at = [each.name for each in dense.passes].index("one-shot-bufferize")
    adapted = replace(dense, passes=(*dense.passes[:at], *sparse.passes, *dense.passes[at + 1 :]))
    return replace(pipeline, stages=tuple(adapted if s == dense else s for s in pipeline.stages))


def _has_sparse_tensors(bytecode: Path) -> bool:
    """Search for sparse tensors, even in types alone: bytecode spells out each type's dialect."""
    with bytecode.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # Its table of strings comes after the weights, which need not be read.
        return data.find(b"sparse_tensor", max(len(data) - (4 << 20), 0)) >= 0
