"""A dump log as a source: its passes ran elsewhere, and become the steps of a run."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mlirinspect.errors import InputError
from mlirinspect.importing.provenance import Texts, provenance_of
from mlirinspect.importing.result import Imported, LoggedPasses
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Failure, Kind, headline
from mlirinspect.records.options import Options
from mlirinspect.records.origin import Provenance, public_path
from mlirinspect.records.pipeline import LOG_STAGE, Pass, Pipeline, Stage
from mlirinspect.sources.base import Source
from mlirinspect.sources.dump_log.module import DumpedModule, with_maps_inline, without_weights
from mlirinspect.sources.dump_log.reader import MODULE, Log
from mlirinspect.sources.dump_log.steps import latest_of, steps_of
from mlirinspect.toolchain import InvalidIR, PassResult, Toolchain
from mlirinspect.toolchain.base import error_failure, first_error_message
from mlirinspect.toolchain.opt.transcript import crash_report, read_diagnostics

# A backtrace does not name its signal, but a shell or an assertion may give it away.
_SIGNALS = {
    "SIGSEGV": "Segmentation fault",
    "SIGFPE": "Floating point exception",
    "SIGABRT": "Aborted|Assertion |UNREACHABLE|LLVM ERROR",
}


class DumpLog(Source):
    def __init__(self, file_name: str, log: Log, notes: tuple[str, ...] = ()) -> None:
        if not any(dump.whole for dump in log.dumps):
            raise InputError(f"{file_name} is truncated: it has no whole dump", "Get all of it.")
        self.description = public_path(file_name)
        self.name = Path(file_name.removesuffix(".gz")).resolve().stem
        self._log = log
        self._mended = notes
        end = next((n + 1 for n, dump in enumerate(log.dumps) if dump.failed), None)
        self._dumps = log.dumps[:end]
        self._failure = self._read_failure()
        self._steps = steps_of(self._dumps, stopped=bool(self._failure))
        self._cut_off = not self._failure and (log.cut_off or not self._dumps[-1].whole)

    def check_options(self, options: Options) -> None:
        super().check_options(options)
        if options.keys() & {"pipeline", "pass_pipeline", "set", "skip", "from_", "to"}:
            raise InputError(
                f"{self.description} is a dump log, whose passes have run already",
                "Leave out the pipeline's options, or save one dump as a file and lower that.",
            )

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        notes = [*self._mended, *self._notes()]
        plan, provenance = Pipeline(LOG_STAGE, ()), Provenance()
        if self._failure and self._failure.pass_name:
            progress.status("reading the dump that went into the failing pass")
            try:
                plan, provenance = self._for_pinning(bytecode, toolchain, limits)
            except InputError as error:
                hint = "name the compiler that wrote the log with --opt"
                notes.append(f"the failure cannot be pinned ({error.message}): {hint}")
        logged = LoggedPasses(self._results(), plan, complete=not self._cut_off)
        return Imported(provenance, notes=tuple(notes), failure=self._failure, logged=logged)

    def _read_failure(self) -> Failure | None:
        last = self._dumps[-1]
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
        first, last = self._dumps[0], self._dumps[-1]
        if not first.is_before:
            yield f"the log does not show its input: step 0 is the IR after {first.applied.name}"
        if self._cut_off:
            yield f"{self.description} is truncated: the run ends with its last whole dump"
        elif last.is_before and not self._failure and not self._log.final_output:
            yield f"the log does not show what its last pass, {last.applied.name}, made"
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

    def _for_pinning(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits
    ) -> tuple[Pipeline, Provenance]:
        """Store the IR that went into the failing pass, so that the failure can be repeated."""
        module = DumpedModule()
        for dump in latest_of([dump for step in self._steps[:-1] for dump in step.dumps]):
            module.update(dump, self._log.read(dump.ir))
        passes = _known_as(self._dumps[-1].applied, toolchain)
        try:
            ops = toolchain.ingest(module.text, bytecode, limits)
        except InvalidIR as invalid:
            raise InputError(headline(invalid.error.message)[:200]) from None
        if self._failure and self._failure.kind is Kind.CRASH:
            again = toolchain.run(bytecode, passes, limits).failure
            signal = self._failure.signal or (again.signal if again else None)
            self._failure = replace(self._failure, signal=signal)
        provenance = provenance_of(ops, Texts(module.text, module.place))
        return Pipeline(LOG_STAGE, (Stage(LOG_STAGE, passes),)), provenance


def _known_as(failing: Pass, toolchain: Toolchain) -> tuple[Pass, ...]:
    with contextlib.suppress(InputError):
        return toolchain.expand([failing])
    # Options come and go between versions.
    return toolchain.expand([replace(failing, options=())])
