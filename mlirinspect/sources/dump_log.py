"""A dump log as a source: its passes ran elsewhere, and become the steps of a run."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mlirinspect.errors import InputError
from mlirinspect.failure import Failure, Kind
from mlirinspect.origin import public_path
from mlirinspect.pipeline import Pass, Pipeline, Stage
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.run import Provenance
from mlirinspect.sources.base import History, Imported, Source
from mlirinspect.sources.dump_module import DumpedModule, with_maps_inline, without_weights
from mlirinspect.sources.dump_reader import MODULE, Dump, Log, extent_of_op
from mlirinspect.sources.provenance import Texts, provenance_of
from mlirinspect.toolchain import InvalidIR, PassResult, Toolchain
from mlirinspect.toolchain.base import error_failure
from mlirinspect.toolchain.transcript import crash_report, read_diagnostics

STAGE = "log"


@dataclass
class _Step:
    applied: Pass | None
    dumps: list[Dump]
    """They show the IR after it. None at all if the log does not."""
    said: list[slice] = field(default_factory=list)


class DumpLog(Source):
    def __init__(self, file_name: str, log: Log) -> None:
        self._log = log
        self.description = public_path(file_name)
        self.name = Path(file_name.removesuffix(".gz")).resolve().stem
        if not any(dump.whole for dump in log.dumps):
            raise InputError(f"{file_name} is truncated: it has no whole dump", "Get all of it.")
        self._has_afters = any(not dump.is_before and not dump.failed for dump in log.dumps)

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        dumps = self._log.dumps
        # Nothing that follows a failure can be trusted, but for the dumps of its enclosing passes.
        failed = next((dump for dump in dumps if dump.failed), None)
        dumps = dumps[: dumps.index(failed) + 1] if failed else dumps
        steps = self._steps(dumps)
        failure = self._failure(steps, dumps)
        cut_off = not failure and (self._log.cut_off or not dumps[-1].whole)
        notes = list(self._notes(steps, failure, cut_off))
        plan, provenance = Pipeline(STAGE, ()), Provenance()
        if failure and failure.pass_name:
            progress.status("reading the dump that went into the failing pass")
            try:
                plan, provenance = self._for_pinning(steps, bytecode, toolchain, limits)
            except InputError as error:
                notes.append(f"the failure cannot be pinned: {error.message}. {error.hint}")
        history = History(self._results(steps, failure), plan, complete=not cut_off)
        return Imported(provenance, notes=tuple(notes), failure=failure, history=history)

    def _steps(self, dumps: Sequence[Dump]) -> list[_Step]:
        """A step for each pass, however many ops it ran on. Only the last may have failed."""
        passes = _by_pass([d for d in dumps if d.is_before != self._has_afters and not d.failed])
        last = dumps[-1]
        earlier = dict(zip(map(id, dumps[1:]), dumps, strict=False))
        if self._has_afters:
            steps = [
                _Step(
                    each[0].applied,
                    each,
                    [earlier[id(d)].afterwards for d in each if id(d) in earlier],
                )
                for each in passes
            ]
            opening = _by_pass([dump for dump in dumps if dump.is_before])[:1]
            if not dumps[0].is_before:
                opening = [steps.pop(0).dumps]
            if last.is_before or last.failed:
                steps = _until(steps, dumps)
                steps.append(_Step(last.applied, []))
        else:
            opening = passes[:1] or [[last]]
            # What a pass made is seen before the next one.
            steps = [
                _Step(each[0].applied, after, [dump.afterwards for dump in each])
                for each, after in zip(passes, [*passes[1:], []], strict=False)
            ] or [_Step(last.applied, [])]
            if last.failed or self._log.tells_of_failure:
                steps = _until(steps, dumps, running=True)
                steps[-1] = _Step(last.applied, [])
        if last.failed:
            said = [dump.afterwards for dump in dumps[-2:-1]]
            steps[-1] = _Step(last.applied, [last], said)
        elif last.is_before:
            steps[-1].said = [last.afterwards]
        return [_Step(None, opening[0]), *steps]

    def _failure(self, steps: list[_Step], dumps: Sequence[Dump]) -> Failure | None:
        last = dumps[-1]
        running = replace(last.applied, stage=STAGE) if last.failed or last.is_before else None
        ending = self._log.read(self._log.dumps[-1].afterwards)
        if not last.failed and (crash := crash_report(ending)) is not None:
            name = running.name if running else None
            message = f"{name or f'the pass after {last.applied.name}'} crashed"
            return Failure(Kind.CRASH, message, STAGE, name, signal=_signal(ending), detail=crash)
        said = self._said(steps[-1]) if last.failed else ""
        # A program that holds its diagnostics back prints them after the dump.
        said += (self._log.preamble if len(dumps) == 1 else "") + ending
        errors = [each for each in read_diagnostics(said)[0] if each.severity == "error"]
        if not errors and not last.failed:
            return None
        # The printer falls back on generic syntax for IR that does not verify.
        broken = last.failed and bool(re.search(r'^"', self._log.read(last.ir), re.MULTILINE))
        from_verifier = (
            bool(errors)
            and "failed to legalize" not in errors[0].message
            and (broken if last.failed else bool(re.match(r"'[\w.]+' op ", errors[0].message)))
        )
        failure = error_failure(running or Pass(""), errors, from_verifier=from_verifier)
        return failure if running else replace(failure, stage=STAGE, pass_name=None)

    def _notes(self, steps: list[_Step], failure: Failure | None, cut_off: bool) -> Iterator[str]:
        first, last = self._log.dumps[0], self._log.dumps[-1]
        if not first.is_before:
            yield f"the log does not show its input: step 0 is the IR after {first.applied.name}"
        if cut_off:
            yield f"{self.description} is truncated: the dump at line {last.line - 1} is left out"
        elif not failure and last.is_before and not self._final_output():
            yield f"the log does not show what its last pass, {last.applied.name}, made"
        if failure and not failure.pass_name:
            yield "to name the pass that fails and pin it, log with --mlir-print-ir-before-all"

    def _final_output(self) -> str | None:
        """The program's own output, if it went to the log too."""
        text = self._log.read(self._log.dumps[-1].afterwards).lstrip("\n")
        first_line, end, whole = extent_of_op(text)
        return text[:end] if whole and re.match(r'module |"builtin', first_line) else None

    def _said(self, step: _Step) -> str:
        return "".join(map(self._log.read, step.said))

    def _results(
        self, steps: list[_Step], failure: Failure | None
    ) -> Iterator[tuple[Pass | None, PassResult]]:
        module = DumpedModule()
        has_module_scope = all(dump.op == MODULE for dump in self._log.dumps if dump.whole)
        for step in steps:
            failed = failure if failure and failure.pass_name and step is steps[-1] else None
            whole = [dump for dump in step.dumps if dump.whole]
            for dump in _last_showing(whole):
                text = without_weights(self._log.read(dump.ir))
                module.update(dump, text if has_module_scope else with_maps_inline(text))
            ir = module.text if whole or not step.applied else None
            if not (ir or failed or step.dumps) and (output := self._final_output()):
                ir = without_weights(output)
                ir = ir if has_module_scope else with_maps_inline(ir)
            if ir or failed:
                said = self._said(step) if step.applied else self._log.preamble
                diagnostics, dropped = read_diagnostics(said)
                applied = step.applied and replace(step.applied, stage=STAGE)
                yield applied, PassResult(0.0, ir, diagnostics, dropped, failed)

    def _for_pinning(
        self, steps: list[_Step], bytecode: Path, toolchain: Toolchain, limits: Limits
    ) -> tuple[Pipeline, Provenance]:
        """Store the IR that went into the failing pass, so that the failure can be repeated."""
        shown = [dump for step in steps[:-1] for dump in step.dumps if dump.whole]
        module = DumpedModule()
        for dump in _last_showing(shown):
            module.update(dump, self._log.read(dump.ir))
        failing = steps[-1].applied
        assert failing
        hint = "Name the compiler that wrote the log with --opt."
        try:
            passes = _known_as(failing, toolchain)
            ops = toolchain.ingest(module.text, bytecode, limits)
        except InvalidIR as invalid:
            raise InputError(f"its IR is refused ({invalid.error.message[:200]})", hint) from None
        except InputError as error:
            raise InputError(error.message, hint) from None
        provenance = provenance_of(ops, Texts(module.text, module.place))
        return Pipeline(STAGE, (Stage(STAGE, passes),)), provenance


def _by_pass(dumps: Sequence[Dump]) -> list[list[Dump]]:
    """Nested passes run function by function. Gather each pass's dumps of all the functions."""
    passes: list[list[Dump]] = []
    nested: dict[tuple[Pass, int], list[Dump]] = {}
    uses: Counter[tuple[Pass, str]] = Counter()
    for dump in dumps:
        if dump.op == MODULE or not dump.whole:
            # Such a dump shows all the functions, so it has its own place in time.
            passes.append([dump])
            nested, uses = {}, Counter()
            continue
        uses[dump.applied, dump.symbol] += 1
        key = dump.applied, uses[dump.applied, dump.symbol]
        if key not in nested:
            passes.append(nested.setdefault(key, []))
        nested[key].append(dump)
    return passes


def _until(steps: list[_Step], dumps: Sequence[Dump], *, running: bool = False) -> list[_Step]:
    """Drop the passes that other functions went through after the one that the log ends on."""
    last = dumps[-1]
    own = {
        id(dump.afterwards if running else dump)
        for dump in dumps
        if dump.op == MODULE or dump.symbol == last.symbol or last.op == MODULE or not last.whole
    }
    for end in range(len(steps), 0, -1):
        step = steps[end - 1]
        if own.intersection(map(id, step.said if running else step.dumps)):
            return steps[:end]
    return steps[:running]


def _last_showing(dumps: Sequence[Dump]) -> list[Dump]:
    """Those that no later one replaces."""
    latest: dict[tuple[str, str], Dump] = {}
    for dump in dumps:
        if dump.op == MODULE:
            latest.clear()
        latest[dump.op, dump.symbol] = dump
    return list(latest.values())


def _known_as(failing: Pass, toolchain: Toolchain) -> tuple[Pass, ...]:
    if failing.name[:1].isupper():
        # Only its class is known. By convention, ConvertTorchToTosa is convert-torch-to-tosa.
        words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z\d]*", failing.name.removesuffix("Pass"))
        failing = replace(failing, name="-".join(words).lower())
    with contextlib.suppress(InputError):
        return toolchain.expand([failing])
    # Options come and go between versions.
    return toolchain.expand([replace(failing, options=())])


def _signal(output: str) -> str | None:
    """A backtrace does not name it, but the shell may have."""
    for signal, words in (
        ("SIGSEGV", "Segmentation fault"),
        ("SIGFPE", "Floating point exception"),
        ("SIGABRT", "Aborted|Assertion |UNREACHABLE|LLVM ERROR"),
    ):
        if re.search(words, output):
            return signal
    return None
