"""`bisect`: finds the step or the version at which something begins, or what a failure needs."""

import re
from dataclasses import dataclass, replace
from typing import Any, Unpack

from mlirinspect.api.bisecting.versions import VersionChange, bisect_versions
from mlirinspect.api.open_run import OpenRun, open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.diagnose.bisect import failure as bisect_failure
from mlirinspect.diagnose.bisect import steps as bisect_steps
from mlirinspect.diagnose.bisect.failure import Prefix
from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.errors import InputError
from mlirinspect.process import Limits
from mlirinspect.records.options import Options, StrPath
from mlirinspect.records.pipeline import pipeline_text
from mlirinspect.repro.finish import Depth
from mlirinspect.run import Run, Step, format
from mlirinspect.toolchain.other_versions.commits import Commits
from mlirinspect.toolchain.other_versions.releases import Releases


@dataclass(frozen=True)
class Bisection:
    run: Run
    step: Step | None = None
    """The condition first holds at this step. For a failure, this step made the culprit."""
    skipped: tuple[Step, ...] = ()
    """The command skipped these earlier steps, and any of them could be the first."""
    pipeline: str | None = None
    """The failure needs these passes."""
    helpful_skips: tuple[str, ...] = ()
    """Without any one of these passes, the whole lowering succeeds."""
    prefix: Prefix | None = None
    untried: tuple[str, ...] = ()
    versions: VersionChange | None = None
    """Only a search among releases or commits has this, and it has nothing else but `run`."""


def bisect(
    source: object,
    args: Any = None,
    *,
    op: str | None = None,
    grep: str | None = None,
    command: str | None = None,
    releases: str | None = None,
    commits: str | None = None,
    checkout: StrPath | None = None,
    build: str | None = None,
    check: bool = False,
    **options: Unpack[Options],
) -> Bisection:
    """Find what a failure needs or, given a condition, the first step at which that holds.

    Given `releases` or `commits`, as "A..B", find where among them the verdict changes instead.
    """
    if sum(each is not None for each in (op, grep, command, releases, commits)) > 1:
        message = "--op, --grep, --run, --releases and --commits exclude each other"
        raise InputError(message, "Give only one.")
    if commits is None and (checkout or build):
        raise InputError("--checkout and --build go only with --commits", "Add --commits A..B.")
    if releases is not None and (options.get("opt") or options.get("then_wheel")):
        hint = "Leave it out, or bisect your own builds with --commits."
        raise InputError("--releases brings its own compilers, and takes no --opt", hint)
    if releases is not None or commits is not None:
        plan = Plan.of(source, args, options)
        checks = check or _is_run_of_check(plan.source.earlier)
        versions = (
            Commits(commits, checkout, build, plan.compiler)
            if commits is not None
            else Releases(releases or "", plan.compiler, runs_models=checks)
        )
        run, change = bisect_versions(plan, versions, checks=checks)
        return Bisection(run, versions=change)
    if check:
        hint = "`mlirinspect check` finds the op and the pass that go wrong."
        raise InputError("--check goes only with --releases or --commits", hint)
    try:
        pattern = None if grep is None else re.compile(grep, re.MULTILINE)
    except re.error as error:
        hint = "--grep takes a Python regular expression: put \\ before ( [ . ? and *."
        raise InputError(f"cannot read the pattern '{grep}': {error}", hint) from None
    with open_run("bisect", Plan.of(source, args, options), reuse=True) as opened:
        run = opened.run
        if op is not None:
            found = Bisection(run, bisect_steps.first_with_op(run, op))
        elif pattern:
            found = Bisection(run, bisect_steps.first_matching(run, pattern))
        elif command is not None:
            limits = Limits.of(run.manifest.options)
            steps = bisect_steps.first_bad(run, command, limits, opened.progress)
            found = Bisection(run, steps[-1] if steps else None, tuple(steps[:-1]))
        else:
            found = _bisect_failure(opened)
    return replace(found, run=opened.result)


def _is_run_of_check(run: Run | None) -> bool:
    """A check whose model did not lower has compared nothing, but it has stored its reference."""
    return bool(run and (run.check or (run.path / format.EXPECTED).exists()))


def _bisect_failure(opened: OpenRun) -> Bisection:
    if not opened.a_pass_failed:
        return Bisection(opened.run)
    if not opened.is_diagnosed:
        opened.diagnose(Depth.PIN, root_causes=False)
    run, progress = opened.run, opened.progress
    made_by = bisect_steps.first_with_culprit(run, run.blockers[0]) if run.blockers else None
    found = Bisection(run, made_by)
    with opened.experiments() as experiments:
        if not run.failure or run.failure.stage not in experiments.plan.stage_names:
            return replace(found, untried=run.findings.untried)
        try:
            source = experiments.source()
            progress.status("bisecting over passes")
            passes = bisect_failure.needed_passes(run, source, experiments)
            if passes is None:
                return replace(found, untried=("the failure did not repeat without the weights",))
            found = replace(found, pipeline=pipeline_text(passes))
            progress.status("bisecting over the model")
            found = replace(found, prefix=bisect_failure.longest_prefix(run, source, experiments))
            progress.status("skipping one pass at a time")
            return replace(
                found, helpful_skips=bisect_failure.helpful_skips(run, source, experiments)
            )
        except OutOfTime:
            why = f"{experiments.out_of_budget} before all was tried"
            return replace(found, untried=(why,))
