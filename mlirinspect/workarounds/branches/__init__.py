"""Exports a model whose Python branches on a tensor's values, and says what that costs.

A branch with a path that cannot be traced is settled. That needs no assumption if the branch is a
check of the model's own, or if no input within its range can take that path.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram

from mlirinspect.pytorch.export import functionalised, trace
from mlirinspect.pytorch.model import Model
from mlirinspect.records.values import Range
from mlirinspect.records.workaround import Workaround
from mlirinspect.wording import joined
from mlirinspect.workarounds.as_records import checks_of
from mlirinspect.workarounds.branches.paths import PathFinder, find_paths
from mlirinspect.workarounds.branches.possible_values import always_holds
from mlirinspect.workarounds.transforms.python_branches import (
    PathTracer,
    claim_for,
    with_paths_disarmed,
)


@dataclass(frozen=True)
class Branches:
    """A model as it was exported along each path, and what it takes to do that again."""

    program: ExportedProgram
    layers: list[str]
    settled: Mapping[str, bool]
    checks: list[str]
    workaround: Workaround


def export_each_path(model: Model, ranges: Mapping[str, Range]) -> Branches:
    """`ranges` are the user's. Raise whatever stops the export, if that is more than branches."""
    finder = find_paths(model)
    told = finder.merging_layers, finder.settled, finder.own_checks
    # The program that is proved must be the one that the script makes.
    with PathTracer(*told).tracing(model.module):
        armed = functionalised(trace(model))
    program = with_paths_disarmed(armed)
    known = {name: each for name, each in {**model.ranges, **ranges}.items() if each}
    return Branches(program, *told, _as_workaround(finder, armed, program, known))


def _as_workaround(
    finder: PathFinder,
    armed: ExportedProgram,
    program: ExportedProgram,
    ranges: Mapping[str, Range],
) -> Workaround:
    layers, places, assumed = finder.merging_layers, finder.places, []
    kept = checks_of(program)
    dropped = [each for each in checks_of(armed) if each not in kept]
    notes = [f"Every path through {joined(layers)} is computed." for _ in layers[:1]]
    for branch, is_taken in finder.settled.items():
        claim = claim_for(branch, is_taken)
        if branch in finder.own_checks:
            dropped.append(f"{branch}, where the model may raise an error")
        elif (needed := _ranges_that_prove(claim, program, ranges)) is None:
            assumed.append(claim)
            places = {branch: places[branch]} | places
        elif needed:
            within = (f"{name} from {ranges[name][0]:g} to {ranges[name][1]:g}" for name in needed)
            notes.append(f"{claim.removesuffix('.')} for any {joined(list(within))}.")
    return Workaround(
        "rewrite",
        "a branch on a tensor's values",
        "all its paths, and a `where` among their results" if layers else "the path that is taken",
        ("export_each_path",),
        "torch.export cannot tell which path is taken",
        tuple(places.values()),
        len(places),
        assumptions=tuple(assumed),
        dropped_checks=tuple(dropped),
        notes=tuple(notes),
    )


def _ranges_that_prove(
    claim: str, program: ExportedProgram, ranges: Mapping[str, Range]
) -> list[str] | None:
    """Name the inputs by whose ranges the claim always holds. Return None if it need not hold."""
    checks = program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_async.msg)
    conditions = [each.args[0] for each in checks if each.args[1] == claim]
    if not always_holds(conditions, program, ranges):
        return None
    others = {name: {k: x for k, x in ranges.items() if k != name} for name in ranges}
    return [name for name in ranges if not always_holds(conditions, program, others[name])]
