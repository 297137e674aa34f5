"""The profiles and extensions of the target that TOSA is validated for."""

import re
from collections.abc import Collection
from dataclasses import replace

from mlirinspect.records.pipeline.passes import Pass
from mlirinspect.records.pipeline.stages import Pipeline

FLOAT_PROFILE = "pro_fp"
_ATTACHING_PASS = "tosa-attach-target"
_LACK = re.compile(r"requires (any|all) of \[([\w, ]+)\] profiles/extensions")


def lacking_in(message: str) -> tuple[str, ...]:
    """Name what the target must have, going by a message of `tosa-validate`."""
    if not (found := _LACK.search(message)):
        return ()
    return tuple(re.findall(r"\w+", found[2])[: 1 if found[1] == "any" else None])


def lacks(pipeline: Pipeline, feature: str) -> bool:
    return any(_with_features(each, [feature]) != each for each in pipeline.passes)


def with_features(pipeline: Pipeline, features: Collection[str]) -> Pipeline:
    """Give the pipeline's target these profiles and extensions too."""
    stages = (
        replace(stage, passes=tuple(_with_features(each, features) for each in stage.passes))
        for stage in pipeline.stages
    )
    return replace(pipeline, stages=tuple(stages))


def _with_features(attaching: Pass, features: Collection[str]) -> Pass:
    for each in features if attaching.name == _ATTACHING_PASS else ():
        attaching = attaching.with_listed(
            "profiles" if each.startswith("pro_") else "extensions", [each]
        )
    return attaching
