"""Diffs and lineage as `--json` prints them. Fields may be added, never renamed or removed."""

from dataclasses import asdict

from mlirinspect.compare import Diff, Lineage, Row, RunComparison, StepPair, TracedStep, summarise
from mlirinspect.run import Run
from mlirinspect.views.json.run import Json, blocker_json, failure_json, step_json


def diff_json(diff: Diff, *, stat: bool) -> Json:
    summary = summarise(diff)
    fields = {
        "same": not diff,
        "counts": diff.counts,
        "rewrites": [
            {
                name: getattr(rewrite, name)
                for name in ("title", "kind", "count", "before", "after", "origins")
            }
            for rewrite in summary.rewrites
        ],
        "ops": [asdict(count) for count in summary.ops],
        "dialects": [asdict(count) for count in summary.dialects],
    }
    return fields if stat else fields | {"changes": [_row_json(diff, row) for row in diff.changes]}


def _row_json(diff: Diff, row: Row) -> Json:
    before, after = (
        None
        if line is None
        else {
            "line": line + 1,
            "text": listing.lines[line],
            "op": listing.ops[line],
            "origins": listing.origins[line],
            "words": words,
        }
        for listing, line, words in zip(
            (diff.before, diff.after), row[1:], diff.words(row), strict=True
        )
    )
    return {"change": row.change, "before": before, "after": after}


def comparison_json(comparison: RunComparison) -> Json:
    before, after, parting = comparison.before, comparison.after, comparison.parting
    return {
        "same": not comparison,
        "before": _outcome_json(before),
        "after": _outcome_json(after),
        "parting": _pair_json(parting) if parting else None,
        "steps": [_pair_json(pair) for pair in comparison.pairs],
        "blockers": {
            "fixed": [blocker_json(before, each) for each in comparison.fixed],
            "new": [blocker_json(after, each) for each in comparison.new],
            "remaining": [blocker_json(after, each) for each in comparison.remaining],
            "unreached": [blocker_json(before, each) for each in comparison.unreached],
        },
    }


def _outcome_json(run: Run) -> Json:
    failure = failure_json(run.failure) if run.failure else None
    return {"run": str(run.path), "status": run.status, "failure": failure}


def _pair_json(pair: StepPair) -> Json:
    return {
        "stage": pair.step.stage,
        "pass": pair.step.pass_name,
        "before": pair.before.index if pair.before else None,
        "after": pair.after.index if pair.after else None,
        "same": pair.same,
    }


def lineage_json(lineage: Lineage) -> Json:
    return {
        "origins": [asdict(origin) for origin in lineage.origins],
        "selected": _traced_json(lineage.selected) if lineage.selected else None,
        "steps": [_traced_json(each) for each in lineage.steps if each.step.changed],
    }


def _traced_json(traced: TracedStep) -> Json:
    ops = [vars(op) | {"origins": [origin.id for origin in op.origins]} for op in traced.ops]
    return {"step": step_json(traced.step), "op_counts": traced.op_counts, "ops": ops}
