"""`replay`: runs a run's repros again, as after a change to the compiler."""

import os
from dataclasses import dataclass
from pathlib import Path

from mlirinspect.blocker import Blocker
from mlirinspect.diagnose import native
from mlirinspect.diagnose.case import same
from mlirinspect.diagnose.lab import Lab
from mlirinspect.errors import InputError
from mlirinspect.failure import Failure
from mlirinspect.ir.text import embedded_pipeline
from mlirinspect.options import Options, StrPath, given
from mlirinspect.pipeline import parse_passes
from mlirinspect.run import Run
from mlirinspect.toolchain import open_toolchain


@dataclass(frozen=True)
class Replay:
    blocker: Blocker
    repro: Path
    status: str
    """`fails` as before, `changed` if it fails in another way, `lowers`, or `invalid` IR."""
    failure: Failure | None = None


def replay(
    run: StrPath,
    *,
    opt: StrPath | None = None,
    then_wheel: bool = False,
    jobs: int | None = None,
) -> tuple[Replay, ...]:
    """Run the `repro.mlir` of each blocker in a fresh process. The run is not changed."""
    run = Run(run)
    texts = {each.repro: run.read(each.repro).decode() for each in run.blockers if each.repro}
    repros = [
        (blocker, blocker.repro, pipeline)
        for blocker in run.blockers
        if blocker.repro and (pipeline := embedded_pipeline(texts[blocker.repro]))
    ]
    if not repros:
        raise InputError(f"{run.path} has no repro of a failing pass", _why_none(run))
    options: Options = given({"opt": opt, "then_wheel": then_wheel, "jobs": jobs})
    with open_toolchain(options) as toolchain, Lab(run, toolchain, jobs) as lab:
        passes = {name: toolchain.expand(parse_passes(pipeline)) for _, name, pipeline in repros}

        def again(repro: tuple[Blocker, str, str]) -> Replay:
            blocker, name, _ = repro
            outcome = lab.replay(texts[name], passes[name])
            if not outcome or not outcome.failure:
                return Replay(blocker, run.path / name, "lowers" if outcome else "invalid")
            status = "fails" if same(outcome.failure, blocker.failure) else "changed"
            return Replay(blocker, run.path / name, status, outcome.failure)

        return tuple(lab.map(again, repros))


def _why_none(run: Run) -> str:
    if run.check and run.failure:
        return "To see whether the values are still wrong, run `mlirinspect check` again."
    if run.failure and run.failure.pass_name:
        return f"`mlirinspect reduce {os.fspath(run.path)}` writes them."
    return "No pass failed in it."


def debugger_command(run: Run, debugger: str, opt: StrPath | None = None) -> list[str]:
    """The command that replays the run's first crash or hang in a debugger."""
    dying = (each for each in run.blockers if each.kind.ends_process)
    if not (repro := next((each.repro for each in dying if each.repro), None)):
        hint = "A debugger needs a pass that crashes or hangs; `mlirinspect pin` finds them."
        raise InputError(f"{run.path} has no repro of a crash", hint)
    passes = parse_passes(embedded_pipeline(run.read(repro).decode()) or "")
    with open_toolchain(given({"opt": opt})) as toolchain:
        program = toolchain.native_opt(passes)
    return native.debugger_command(debugger, program, (run.path / repro).resolve())
