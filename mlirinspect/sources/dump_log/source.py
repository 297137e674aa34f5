"""A dump log as a source: its passes ran elsewhere, and become the steps of a run."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mlirinspect.errors import InputError
from mlirinspect.importing.provenance import Texts, provenance_of
from mlirinspect.importing.result import Imported, LoggedPasses
from mlirinspect.ir.mending import Unpacked, mend
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Failure, Kind, headline
from mlirinspect.records.options import Options, flag_of
from mlirinspect.records.origin import Provenance, public_path
from mlirinspect.records.pipeline import LOG_STAGE, Pass, Pipeline, Stage
from mlirinspect.sources.base import Source
from mlirinspect.sources.dump_log.module import DumpedModule, with_maps_inline, without_weights
from mlirinspect.sources.dump_log.reader import MODULE, Log
from mlirinspect.sources.dump_log.steps import latest_of, steps_of
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.toolchain import InvalidIR, PassResult, Toolchain
from mlirinspect.toolchain.base import error_failure, first_error_message
from mlirinspect.toolchain.opt.transcript import crash_report, read_diagnostics
from mlirinspect.wording import joined

# A backtrace does not name its signal, but a shell or an assertion may give it away.
_SIGNALS = {
    "SIGSEGV": "Segmentation fault",
    "SIGFPE": "Floating point exception",
    "SIGABRT": "Aborted|Assertion |UNREACHABLE|LLVM ERROR",
}
_OF_A_PIPELINE = ("pipeline", "pass_pipeline", "set", "skip", "from_", "to")


class _Repeated(NamedTuple):
    """The log's last pass was run again on the IR that went into it, with this result."""

    plan: Pipeline
    provenance: Provenance
    failure: Failure | None


class DumpLog(Source):
    def __init__(self, file_name: str, log: Log, notes: tuple[str, ...] = ()) -> None:
        if not any(dump.whole for dump in log.dumps):
            raise InputError(f"{file_name} is truncated: it has no whole dump", "Get all of it.")
        self.description = public_path(file_name)
        self.name = Path(file_name.removesuffix(".gz")).resolve().stem
        self._file_name, self._log = file_name, log
        self._unusable: list[str] = []
        """These options are for passes that are still to run, as those of `fix` are."""
        self._mended = notes
        end = next((n + 1 for n, dump in enumerate(log.dumps) if dump.failed), None)
        self._dumps = log.dumps[:end]
        self._last = self._dumps[-1]
        self._failure = self._read_failure()
        self._steps = steps_of(self._dumps, stopped=bool(self._failure))
        self._is_truncated = not self._failure and (log.cut_off or not self._last.whole)

    def check_options(self, options: Options) -> None:
        super().check_options(options)
        self._unusable = [flag_of(name) for name in options if name in _OF_A_PIPELINE]

    @property
    def pass_names(self) -> list[str]:
        return [each.applied.name for each in self._dumps]

    def first_dump(self) -> IRFile:
        """Make a source of the earliest IR in the log, which keeps its line numbers."""
        module = DumpedModule()
        for dump in latest_of(self._steps[0].dumps):
            module.update(dump, self._log.read(dump.ir))
        file, line = module.place(2)
        text = "\n" * max(line - 2, 0) + module.text
        source = IRFile(self._file_name, mend(Unpacked.of(text.encode(), file)), self._mended)
        source.name = self.name
        return source

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        if self._unusable:
            raise InputError(
                f"{self.description} is a dump log, whose passes have run already",
                f"Leave out {joined(self._unusable)}, or save one dump as a file and lower that.",
            )
        repeated, why_not = None, ""
        if self._ends_inside_a_pass or (self._failure and self._failure.pass_name):
            progress.status(f"running {self._last.applied.name} again")
            try:
                repeated = self._repeat_last_pass(bytecode, toolchain, limits)
            except InputError as error:
                why_not = error.message
        again = repeated and repeated.failure
        complete, notes = not self._is_truncated, [*self._mended, *self._notes()]
        if self._ends_inside_a_pass:
            complete, note = self._judge_unfinished_pass(again)
            notes.append(note)
        elif again:
            notes += self._fill_in_failure(again)
        elif repeated or why_not:
            why_not = why_not or f"{self._last.applied.name} succeeds on the log's IR here"
            hint = "name the compiler that wrote the log with --opt"
            notes.append(f"the failure cannot be pinned ({why_not}): {hint}")
        if not (repeated and again and self._failure):
            bytecode.unlink(missing_ok=True)
            repeated = _Repeated(Pipeline(LOG_STAGE, ()), Provenance(), None)
        logged = LoggedPasses(self._results(), repeated.plan, complete)
        return Imported(
            repeated.provenance, notes=tuple(notes), failure=self._failure, logged=logged
        )

    @property
    def _ends_inside_a_pass(self) -> bool:
        """Tell whether the last dump is whole and precedes a pass whose end is not in the log."""
        is_explained = self._failure or self._is_truncated or self._log.final_output
        return self._last.is_before and not is_explained

    def _judge_unfinished_pass(self, again: Failure | None) -> tuple[bool, str]:
        """Return whether the log is whole, and a note. `again` is how the pass fails here."""
        ends = f"the log ends before its last pass, {self._last.applied.name}, has finished"
        if again and again.kind.ends_process:
            self._failure = again
            self._steps = steps_of(self._dumps, stopped=True)
            return True, f"{ends}: the failure is from running that pass again"
        if again:
            # The compiler would have printed this error, so the rest of the log is missing.
            return False, f"{ends}; run again here, that pass fails: {again.brief}"
        begun = {dump.applied for dump in self._dumps[:-1] if dump.is_before}
        if begun and begun <= {dump.applied for dump in self._dumps if not dump.is_before}:
            return False, f"{ends}: it was cut off, or the compiler hung or was killed"
        return True, f"the log does not show what its last pass, {self._last.applied.name}, made"

    def _fill_in_failure(self, again: Failure) -> list[str]:
        """Take from the pass's second run what the log leaves out, and return notes on that."""
        assert self._failure
        if self._failure.kind is Kind.CRASH:
            self._failure = replace(self._failure, signal=self._failure.signal or again.signal)
        elif not self._failure.location:
            self._failure = again
            return ["the log has no error line: the message is from running the pass again"]
        return []

    def _read_failure(self) -> Failure | None:
        last = self._last
        name = last.applied.name if last.failed or last.is_before else None
        ending = self._log.read(self._log.dumps[-1].output_after)
        if not last.failed and (crash := crash_report(ending)) is not None:
            signal = next((s for s, words in _SIGNALS.items() if re.search(words, ending)), None)
            message = f"{name or f'the pass after {last.applied.name}'} crashed"
            failure = Failure(Kind.CRASH, message, LOG_STAGE, name, signal=signal, detail=crash)
            return replace(failure, error_before=first_error_message(read_diagnostics(ending)[0]))
        said = self._log.read(last.output_before) + ending if last.failed else ending
        errors = [each for each in read_diagnostics(said)[0] if each.severity == "error"]
        if not errors and not last.failed:
            return None
        # A log shows a verifier's error only by its wording, and by a dump in generic syntax.
        from_verifier = any(re.match(r"'[\w.]+' op ", each.message) for each in errors[:1]) and (
            not last.failed or bool(re.search(r'^"', self._log.read(last.ir), re.MULTILINE))
        )
        failure = error_failure(last.applied, errors, from_verifier=from_verifier)
        return replace(failure, stage=LOG_STAGE, pass_name=name)

    def _notes(self) -> Iterator[str]:
        first, last = self._dumps[0], self._last
        if first.failed:
            yield f"the log does not show its input: step 0 is what {first.applied.name} left"
        elif not first.is_before:
            yield f"the log does not show its input: step 0 is the IR after {first.applied.name}"
        if self._is_truncated:
            where = "after" if last.whole else "in"
            yield (
                f"{self.description} is truncated {where} the dump "
                f"{'before' if last.is_before else 'after'} {last.applied.name}, so it does not "
                "show whether the lowering succeeded: get the rest of it"
            )
        if self._failure and not self._failure.pass_name:
            yield "to name the pass that fails and pin it, log with --mlir-print-ir-before-all"
        if later := sum(not dump.failed for dump in self._log.dumps[len(self._dumps) :]):
            yield f"the run ends with the first failure; the log has {later} more dumps after it"

    def _results(self) -> Iterator[tuple[Pass | None, PassResult]]:
        module = DumpedModule()
        has_module_scope = all(dump.op == MODULE for dump in self._dumps if dump.whole)

        def snapshot(printed: str) -> str:
            text = without_weights(printed)
            return text if has_module_scope else with_maps_inline(text)

        for step in self._steps:
            failure = self._failure if step is self._steps[-1] else None
            failure = failure if failure and failure.pass_name else None
            for dump in (shown := latest_of(step.dumps)):
                module.update(dump, snapshot(self._log.read(dump.ir)))
            ir = module.text if shown or not step.applied else None
            if not (step.dumps or failure) and self._log.final_output:
                ir = snapshot(self._log.final_output)
            if ir or failure:
                diagnostics, dropped = read_diagnostics("".join(map(self._log.read, step.output)))
                applied = step.applied and replace(step.applied, stage=LOG_STAGE)
                yield applied, PassResult(0.0, ir, diagnostics, dropped, failure)

    def _repeat_last_pass(self, bytecode: Path, toolchain: Toolchain, limits: Limits) -> _Repeated:
        """Store the last pass's input, so that a failure can be pinned, and run the pass on it."""
        module = DumpedModule()
        for dump in latest_of([dump for step in self._steps[:-1] for dump in step.dumps]):
            module.update(dump, self._log.read(dump.ir))
        passes = _known_as(self._last.applied, toolchain)
        try:
            ops = toolchain.ingest(module.text, bytecode, limits)
        except InvalidIR as invalid:
            raise InputError(headline(invalid.error.message)[:200]) from None
        plan = Pipeline(LOG_STAGE, (Stage(LOG_STAGE, passes),))
        failure = toolchain.run(bytecode, plan.passes, limits, fresh=True).failure
        return _Repeated(plan, provenance_of(ops, Texts(module.text, module.place)), failure)


def _known_as(failing: Pass, toolchain: Toolchain) -> tuple[Pass, ...]:
    with contextlib.suppress(InputError):
        return toolchain.expand([failing])
    # Options come and go between versions.
    return toolchain.expand([replace(failing, options=())])
