"""What a sweep keeps of each run: enough to rank and compare thousands without opening them.

These records are stored, and printed by `--json`. Add fields with defaults; rename none.
"""

from collections.abc import Hashable
from dataclasses import replace

import msgspec

from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.blocker import Blocker, Reason
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.upstream import Upstream
from mlirinspect.run import Run
from mlirinspect.views.checks import counterexample, tried_on
from mlirinspect.views.html.stages import stages_of
from mlirinspect.wording import counted, first_line

_MOST_CHARS = 500


class Cause(msgspec.Struct, frozen=True, kw_only=True):
    """A blocker in brief, or a failure that has no culprit op."""

    op: str | None = None
    kind: Kind
    stage: str
    pass_name: str | None = msgspec.field(name="pass")
    message: str
    signal: str | None = None
    conditions: tuple[str, ...] = ()
    count: int = 1
    confirmed: bool = False
    position: str | None = None
    """This is the file and line of the blocker's first place."""
    repro: str | None = None
    """The path of the repro is relative to the run."""
    reasons: tuple[Reason, ...] | None = None
    """The reasons are empty if there is no pattern for the op, and None if that is not known."""
    upstream: Upstream | None = None

    @classmethod
    def of_failure(cls, failure: Failure) -> "Cause":
        frame = next(iter(failure.frames), None)
        return cls(
            kind=failure.kind,
            stage=failure.stage,
            pass_name=failure.pass_name,
            message=failure.brief[:_MOST_CHARS],
            signal=failure.signal,
            position=f"{frame.file}:{frame.line}" if frame else None,
        )

    @classmethod
    def of_blocker(cls, blocker: Blocker) -> "Cause":
        return msgspec.structs.replace(
            cls.of_failure(blocker.failure),
            op=blocker.title,
            conditions=blocker.conditions,
            count=blocker.count,
            confirmed=blocker.confirmed,
            position=next((each.position for each in blocker.origins if each.file), None),
            repro=blocker.repro,
            reasons=blocker.reasons,
            upstream=blocker.upstream and replace(blocker.upstream, expected_failures=()),
        )

    @property
    def identity(self) -> Hashable:
        """The identity of a blocker is the same in whichever model and pipeline it shows."""
        failure = Failure(self.kind, self.message, self.stage, self.pass_name, signal=self.signal)
        return self.op, failure.signature, self.conditions

    @property
    def title(self) -> str:
        return self.op or self.message


class FixResult(msgspec.Struct, frozen=True, kw_only=True):
    """What `fix` made of a model that failed."""

    status: str
    """This is `fixed`, `unproved`, `unfixed`, `error`, or `skipped` if there is no graph."""
    workarounds: tuple[str, ...] = ()
    """These ops were replaced."""
    unfixed: tuple[str, ...] = ()
    """These ops still fail."""
    matches: bool = False
    """The whole model was compiled and run, and gave PyTorch's values."""
    error: str | None = None
    folder: str | None = None
    """The folder of the fixed run is relative to the sweep."""
    script: str | None = None
    """The path of `workarounds.py` is relative to the fixed run."""

    @classmethod
    def of(cls, run: Run) -> "FixResult":
        assert run.fix
        left = [each.op for each in run.fix.unfixed] or [each.title for each in run.blockers]
        return cls(
            status={"lowered": "fixed", "unproved": "unproved"}.get(run.status, "unfixed"),
            workarounds=tuple(dict.fromkeys(each.op for each in run.fix.workarounds)),
            unfixed=tuple(dict.fromkeys(left)),
            matches=bool(run.check and run.status == "lowered"),
            script=run.fix.script,
        )

    @property
    def summary(self) -> str:
        if self.status == "fixed":
            values = "matches PyTorch" if self.matches else "lowers, but was not run"
            return f"with {counted(len(self.workarounds), 'workaround')}, it {values}"
        if self.status == "unproved":
            return f"with {counted(len(self.workarounds), 'workaround')}, it lowers but is unproved"
        if self.status == "unfixed":
            return f"fix leaves {', '.join(self.unfixed) or 'it failing'}"
        return f"fix did not finish: {first_line(self.error)}" if self.error else ""


class CheckResult(msgspec.Struct, frozen=True, kw_only=True):
    """How the values of a model that lowered compare with its reference's."""

    reference: str
    matches: bool
    tried_on: str
    """This says in words which inputs the compiled model was run on."""

    @classmethod
    def of(cls, run: Run) -> "CheckResult | None":
        if not (check := run.check):
            return None
        said = counterexample(check) or tried_on(check)
        return cls(reference=check.reference, matches=run.status == "lowered", tried_on=said)


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One model through one pipeline."""

    model: str
    source: str
    pipeline: str
    status: str
    """This is `lowered`, `failed`, `unproved`, `pending`, or `error` if it could not be tried."""
    stages: dict[str, str] = {}
    """The stages are in order, each `lowered`, `failed`, `incomplete` or `unreached`."""
    failure: Cause | None = None
    blockers: tuple[Cause, ...] = ()
    untried: tuple[str, ...] = ()
    flaky: bool = False
    check: CheckResult | None = None
    """Only a run whose compiled model was to be compared has this."""
    unproved: tuple[str, ...] = ()
    """These say what a check has not shown."""
    fix: FixResult | None = None
    """Only a failed run of `sweep --fix` has this. `status` stays that of the model as it is."""
    error: str | None = None
    seconds: float = 0.0
    folder: str | None = None
    """The folder of the run is relative to the sweep."""
    versions: dict[str, str] = {}
    fingerprint: str = ""
    """This hashes all that decides the result. While it holds, the run need not be repeated."""

    @property
    def key(self) -> tuple[str, str]:
        return self.model, self.pipeline

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self.blockers or ((self.failure,) if self.failure else ())

    @property
    def has_every_blocker(self) -> bool:
        return bool(self.blockers) and not self.untried

    @property
    def has_wrong_values(self) -> bool:
        """Tell whether the model lowered, and then went wrong when it was run."""
        return bool(self.check and self.failure)

    @property
    def awaits_fix(self) -> bool:
        return bool(self.failure) and (not self.fix or self.fix.status == "error")

    @property
    def reached(self) -> list[str]:
        return [stage for stage, state in self.stages.items() if state == "lowered"]

    @property
    def summary(self) -> str:
        if self.error:
            return self.error.partition("\n")[0]
        if self.unproved:
            return f"lowers, but {'; '.join(self.unproved)}"
        if self.check and self.check.matches:
            return f"matches {self.check.reference}"
        if not self.failure:
            return f"reaches {self.reached[-1]}" if self.reached else "not lowered yet"
        if not self.blockers:
            return self.failure.message
        others = f" and {len(self.blockers) - 1} more" if self.blockers[1:] else ""
        if self.check:
            return f"lowers, but goes wrong in {self.blockers[0].op}{others}"
        return f"fails in {self.failure.pass_name} on {self.blockers[0].op}{others}"


def result_of(run: Run, pending: Result) -> Result:
    cut_short = run.status == "incomplete" and not run.failure
    return msgspec.structs.replace(
        pending,
        pipeline=run.manifest.pipeline.name,
        status="failed" if run.failure else "error" if cut_short else run.status,
        error="its log is cut short" if cut_short else None,
        stages={stage.name: stage.state for stage in stages_of(run)},
        failure=Cause.of_failure(run.failure) if run.failure else None,
        blockers=tuple(map(Cause.of_blocker, run.blockers)),
        untried=run.findings.untried,
        check=CheckResult.of(run),
        unproved=run.manifest.unproved if run.status == "unproved" else (),
        flaky=run.findings.flaky,
        versions=run.manifest.versions,
    )


def errored(pending: Result, why: str) -> Result:
    return msgspec.structs.replace(pending, status="error", error=elide_weights(why))
