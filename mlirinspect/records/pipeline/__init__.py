"""Pipelines as data: the text of passes, stages, and the TOML files that list them."""

from mlirinspect.records.pipeline.files import (
    DEFAULT_PIPELINE,
    IREE_PIPELINE,
    load_pipeline,
    named_pipelines,
    shipped_pipeline_file,
    shipped_pipelines,
)
from mlirinspect.records.pipeline.passes import DECOMPOSING_PASS, Pass, parse_passes, pipeline_text
from mlirinspect.records.pipeline.stages import LLVM_STAGE, LOG_STAGE, SOURCE_STAGE, Pipeline, Stage

__all__ = [
    "DECOMPOSING_PASS",
    "DEFAULT_PIPELINE",
    "IREE_PIPELINE",
    "LLVM_STAGE",
    "LOG_STAGE",
    "SOURCE_STAGE",
    "Pass",
    "Pipeline",
    "Stage",
    "load_pipeline",
    "named_pipelines",
    "parse_passes",
    "pipeline_text",
    "shipped_pipeline_file",
    "shipped_pipelines",
]
