"""A blocker's folder. Each file is replayed in a fresh process before it is offered."""

import re
import shlex
from dataclasses import replace

from mlirinspect.diagnose.case import Case, same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.records.blocker import Blocker, ReproFile
from mlirinspect.records.failure import Kind
from mlirinspect.repro import native
from mlirinspect.repro.text import issue_text, lit_flags, lit_text, repro_text, tidy
from mlirinspect.run import Run, format, write_atomically
from mlirinspect.toolchain import bundled_opt

REPRO, SOURCE_REPRO, SCRIPT, LIT, ISSUE = (
    "repro.mlir",
    "torch.mlir",
    "repro.py",
    "lit.mlir",
    "issue.md",
)
_ROLES = {REPRO: "repro", SOURCE_REPRO: "torch", SCRIPT: "python", LIT: "lit", ISSUE: "issue"}


def repro_folder(number: int, op: str) -> str:
    """Relative to the run."""
    return f"{format.REPROS}/{number:02}-{re.sub(r'[^A-Za-z0-9_.-]', '_', op)}"


class ReproFolder:
    def __init__(self, run: Run, number: int, op: str, experiments: Experiments) -> None:
        self._run = run
        self._experiments = experiments
        self._name = repro_folder(number, op)
        self.path = run.path / self._name
        self._offered: dict[str, tuple[str, str]] = {}
        """The text and command of each file that was replayed, by its name."""

    def draft(self, case: Case) -> None:
        """Put the best repro so far on the disk, in case the work is interrupted."""
        if rendered := self._render(case, REPRO):
            self._write(REPRO, rendered[0])

    def offer_repro(self, blocker: Blocker, *cases: Case) -> tuple[Blocker, Case]:
        """The first of the cases that replays. A crash should do so natively too, if it can."""
        replayed = []
        for case in cases:
            rendered = self._render(case, REPRO)
            if rendered and self._replays(rendered[0], case):
                ran = native.run_native(case, rendered[0], native.REPLAY_FLAGS, self._experiments)
                agrees = bool(ran and native.ended_as(ran, case.failure))
                replayed.append((case, rendered[0], ran if agrees else None))
                if agrees or not ran:
                    break
        if not replayed:
            (self.path / REPRO).unlink(missing_ok=True)
            note = "It fails in place, but its repro did not fail the same way in a fresh process."
            return blocker.with_note(note), cases[-1]
        case, _, ran = replayed[-1] if replayed[-1][2] else replayed[0]
        rendered = self._render(case, REPRO, natively=bool(ran))
        assert rendered
        self.offer(REPRO, *rendered)
        if case.failure.kind.ends_process:
            program = self._experiments.toolchain.native_opt(case.passes)
            blocker = replace(
                blocker,
                backtrace=native.top_frames(ran.stderr) if ran else (),
                debug_commands=native.debug_commands(program, REPRO),
            )
        return replace(blocker, confirmed=True), case

    def offer_source_repro(self, case: Case) -> None:
        rendered = self._render(case, SOURCE_REPRO, natively=False)
        if rendered and self._replays(rendered[0], case):
            self.offer(SOURCE_REPRO, *rendered)

    def offer_lit_test(self, case: Case) -> None:
        ir = tidy(self._experiments.custom_syntax(case.module) or "")
        flags = lit_flags(case.passes, case.failure)
        program = self._experiments.toolchain.native_opt(case.passes)
        if case.failure.kind.ends_process:
            stderr = ""
        elif ran := native.run_native(case, ir, flags[:1], self._experiments):
            stderr = ran.stderr
        else:
            failure = self._experiments.failure(ir, case.passes) or case.failure
            line = re.search(r'"-":(\d+:\d+)', failure.location)
            stderr = f"{f'<stdin>:{line[1]}' if line else '<unknown>:0'}: error: {failure.message}"
        # Without a native program, the passes are upstream's, which mlir-opt has.
        text = lit_text(
            ir, program.name if program else "mlir-opt", case.passes, case.failure, stderr
        )
        if ran := native.run_native(case, text, flags, self._experiments):
            ends = case.failure.kind.ends_process
            passes = native.ended_as(ran, case.failure) if ends else ran.ending.status == 0
        else:
            passes = self._replays(text, case)
        if passes:
            self.offer(LIT, text)

    def offer_issue(self, blocker: Blocker) -> None:
        if REPRO in self._offered:
            shown = (name for name in (REPRO, SOURCE_REPRO, SCRIPT) if name in self._offered)
            files = {name: self._offered[name][0] for name in shown}
            manifest, command = self._run.manifest, self._offered[REPRO][1]
            self.offer(
                ISSUE, issue_text(blocker, files, command, manifest.command, manifest.versions)
            )

    def offer(self, name: str, text: str, command: str = "") -> None:
        self._write(name, text)
        self._offered[name] = text, command

    @property
    def files(self) -> tuple[ReproFile, ...]:
        return tuple(
            ReproFile(role, f"{self._name}/{name}", self._offered[name][1])
            for name, role in _ROLES.items()
            if name in self._offered
        )

    def _replays(self, text: str, case: Case) -> bool:
        outcome = self._experiments.replay(text, case.passes)
        return bool(outcome and same_failure(outcome.failure, case.failure))

    def _render(self, case: Case, name: str, *, natively: bool = False) -> tuple[str, str] | None:
        ir = self._experiments.custom_syntax(case.module)
        program = self._experiments.toolchain.native_opt(case.passes)
        words = (
            [program.name, "--run-reproducer"] if program and natively else ["mlirinspect", "lower"]
        )
        if program and not natively and program != bundled_opt():
            words += ["--opt", program.name]
        if case.failure.kind is Kind.TIMEOUT and not natively:
            words += ["--timeout", "10"]
        command = shlex.join([*words, name])
        return (
            (repro_text(tidy(ir), case.passes, case.failure.message, command), command)
            if ir
            else None
        )

    def _write(self, name: str, text: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path / name, text.encode())
