"""Replays a repro with a compiler's own commands, for those who do not have mlirinspect."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.wrong_part import Repro
from mlirinspect.process import Finished, run_program, scratch_folder
from mlirinspect.records.failure import Failure
from mlirinspect.records.findings import NewFile
from mlirinspect.repro.inline_inputs import are_small

SHELL_SCRIPT = "repro.sh"

_VALUES_DIFFER = b"[FAILED]"


def as_typed(words: Sequence[str]) -> str:
    """Write a command with no path of this machine."""
    return shlex.join([Path(words[0]).name, *words[1:]])


def run_on(
    file: NewFile, commands: Sequence[Sequence[str]], failure: Failure, experiments: Experiments
) -> list[Finished]:
    """Run commands as if in the file's folder.

    They stay in the working directory, against which the user's flags may name other files.
    """
    experiments.check_budget()
    hangs, stem = failure.kind.is_runaway, Path(file.name).stem
    limits = experiments.limits_for(file.content.decode()) if hangs else experiments.limits
    with scratch_folder() as scratch:
        (scratch / file.name).write_bytes(file.content)

        def moved(word: str) -> str:
            flag, equals, name = word.rpartition("=")
            return f"{flag}{equals}{scratch / name}" if name.startswith(f"{stem}.") else word

        return [run_program(list(map(moved, words)), limits) for words in commands]


def stock_script(
    repro: Repro, file: NewFile, failure: Failure, experiments: Experiments
) -> tuple[NewFile, ...]:
    """Write a script that compiles and runs the repro, if it sees the wrong values by itself."""
    toolchain, inputs = experiments.toolchain, list(repro.inputs.values())
    compiling = toolchain.driver_command(experiments.plan.passes, file.name)
    if not (compiling and are_small(repro.inputs) and are_small(dict(enumerate(repro.expected)))):
        return ()
    running = experiments.runtime.stock_command(toolchain, compiling[-1], inputs, repro.expected)
    if not running:
        return ()
    if _VALUES_DIFFER not in run_on(file, [compiling, running], failure, experiments)[-1].stdout:
        return ()
    text = f"{as_typed(compiling)}\n{as_typed(running)}\n"
    return (NewFile("shell", SHELL_SCRIPT, text.encode(), f"sh {SHELL_SCRIPT}"),)
