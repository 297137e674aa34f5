"""A run as the JSON object of `--json`. Fields may be added, never renamed or removed."""

from dataclasses import asdict
from typing import Any

from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.findings import Findings
from mlirinspect.records.sizes import Sizes
from mlirinspect.records.values import Check, Comparison, Mismatch
from mlirinspect.records.workaround import Fix
from mlirinspect.run import Run, Step
from mlirinspect.views.floats_left import quantisation_of
from mlirinspect.views.import_facts import cause_and_remedy
from mlirinspect.views.root_causes import descriptions

Json = dict[str, Any]


def run_json(run: Run) -> Json:
    return {
        "status": run.status,
        "run": str(run.path),
        "report": str(run.report),
        "source": run.manifest.source,
        "pipeline": run.manifest.pipeline.name,
        "versions": run.manifest.versions,
        "notes": run.notes,
        "weights": run.manifest.has_weights,
        "steps": [step_json(step) for step in run.steps],
        "failure": failure_json(run.failure) if run.failure else None,
        "blockers": [blocker_json(run, blocker) for blocker in run.blockers],
        "root_causes": root_causes_json(run.findings),
        "flaky": run.findings.flaky,
        "untried": run.findings.untried,
        "check": check_json(run, run.check) if run.check else None,
        "quantisation": asdict(found) if (found := quantisation_of(run)) else None,
        "unproved": () if run.failure else run.manifest.unproved,
        **(fix_json(run, run.fix) if run.fix else {}),
    }


def fix_json(run: Run, fix: Fix) -> Json:
    return {
        "workarounds": [asdict(each) for each in fix.workarounds],
        "unfixed": [asdict(each) for each in fix.unfixed],
        "script": str(run.path / fix.script) if fix.script else None,
        "sizes": sizes_json(run.sizes) if run.sizes else None,
        "checked_on": fix.checked_on,
        "fix_notes": fix.notes,
    }


def sizes_json(sizes: Sizes) -> Json:
    return {"dimension": sizes.dimension, "values": sizes.values, "pads": sizes.pads}


def root_causes_json(findings: Findings) -> list[Json]:
    causes = zip(findings.root_causes.items(), descriptions(findings), strict=True)
    return [
        {
            "kind": cause.kind,
            "description": description,
            "blockers": indices,
            "inputs": cause.inputs,
            "lowers": cause.lowers,
        }
        for (cause, indices), description in causes
    ]


def check_json(run: Run, check: Check) -> Json:
    return asdict(check) | {
        "counterexample": check.counterexample and str(run.path / check.counterexample),
        "outputs": [values_json(each) for each in check.outputs],
    }


def values_json(comparison: Comparison) -> Json:
    return asdict(comparison) | {"matches": comparison.matches}


def step_json(step: Step) -> Json:
    return {
        "index": step.index,
        "stage": step.stage,
        "pass": step.pass_name,
        "changed": step.changed,
        "failed": step.failed,
        "ops": step.ops,
        "seconds": round(step.seconds, 6),
        "diagnostics": [asdict(diagnostic) for diagnostic in step.diagnostics],
    }


def failure_json(failure: Failure) -> Json:
    return {
        "kind": failure.kind,
        "stage": failure.stage,
        "pass": failure.pass_name,
        "message": failure.message,
        "signal": failure.signal,
        "dispatch": failure.dispatch or None,
        "detail": failure.detail,
        "frames": [asdict(frame) for frame in failure.frames],
    }


def blocker_json(run: Run, blocker: Blocker) -> Json:
    cause, remedy = cause_and_remedy(blocker)
    return {
        "op": blocker.op,
        "pass": blocker.pass_name,
        "stage": blocker.failure.stage,
        "kind": blocker.kind,
        "message": blocker.failure.message,
        "cause": cause,
        "remedy": remedy,
        "signal": blocker.failure.signal,
        "dispatch": blocker.failure.dispatch or None,
        "count": blocker.count,
        "ops": blocker.ops,
        "confirmed": blocker.confirmed,
        "origins": [asdict(origin) for origin in blocker.origins],
        "types": blocker.types,
        "reasons": None if blocker.reasons is None else list(map(asdict, blocker.reasons)),
        "upstream": asdict(blocker.upstream) if blocker.upstream else None,
        "made_by": blocker.made_by,
        "conditions": blocker.conditions,
        "together_with": blocker.together_with,
        "fed_by": blocker.fed_by,
        "other_pipelines": blocker.other_pipelines,
        "backtrace": blocker.backtrace,
        "debug_commands": blocker.debug_commands,
        "variants": [asdict(variant) for variant in blocker.variants],
        "explanation": blocker.explanation,
        "repro": str(run.path / blocker.repro) if blocker.repro else None,
        "files": {file.role: str(run.path / file.path) for file in blocker.files},
        "private": blocker.private,
        "notes": blocker.notes,
        "mismatch": mismatch_json(blocker.mismatch) if blocker.mismatch else None,
    }


def mismatch_json(mismatch: Mismatch) -> Json:
    return asdict(mismatch) | {"values": values_json(mismatch.values)}
