"""Chooses the command that is most likely to help after a verdict."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mlirinspect.records.failure import Kind
from mlirinspect.records.options import LoweringOptions, flags_for
from mlirinspect.records.pipeline import named_pipelines
from mlirinspect.run import Run

Arguments = tuple[str, ...]


def next_command(run: Run, typed: Sequence[str] | None = None) -> Arguments | None:
    """`typed` is the source with its flags, for a command that cannot start from the run."""
    failure, folder = run.failure, str(run.path)
    if failure and run.check:
        return _after_wrong_values(run)
    if not (failure and failure.pass_name):
        return None
    if not run.blockers:
        return None if run.findings.untried else ("pin", folder)
    first = run.blockers[0]
    if typed and "opset" in first.advised_options:
        return "lower", *typed, *flags_for(first.advised_options)
    if flags := _better_flags(run) or _better_pipeline(run):
        return "lower", folder, *flags
    if failure.kind is Kind.LEFTOVER:
        return "show", folder, failure.stage
    if debugger := next(filter(shutil.which, first.debug_commands), None):
        return "replay", folder, "--debugger", debugger
    # No phase can be left out, so there is little to bisect.
    return None if run.manifest.pipeline.has_phases else ("bisect", folder)


def next_and_fix(
    run: Run, typed: Sequence[str] | None, fix: Sequence[str] | None
) -> tuple[Sequence[str] | None, Sequence[str] | None]:
    """A `fix` that removes the root cause is itself the next step, before another pipeline."""
    return (fix, None) if fix and "--sizes" in fix else (next_command(run, typed), fix)


def with_toolchain(arguments: Sequence[str], flags: Sequence[str]) -> Arguments:
    """Add the flags that name the user's compiler, unless the command runs no pass."""
    return (*arguments, *(() if arguments[0] == "show" else flags))


def options_of(run: Run) -> dict[str, Any]:
    """Collect the options with which the run's source gives this run again."""
    defaults, chosen = asdict(LoweringOptions()), asdict(run.manifest.options)
    return run.manifest.given | {k: value for k, value in chosen.items() if value != defaults[k]}


def source_as_stored(run: Run) -> Arguments:
    return run.manifest.source, *flags_for(options_of(run))


def is_source_at_hand(run: Run) -> bool:
    """A run keeps only the name of a file that lay outside the working directory."""
    source, given = run.manifest.source, run.manifest.given
    others = (given.get("pipeline", ""), given.get("workarounds", ""), *given.get("import_", ()))
    files = [each for each in others if each.endswith((".toml", ".py"))]
    files += [] if source.startswith("hf:") else [source.partition(":")[0]]
    return all(Path(each).exists() for each in files)


def _after_wrong_values(run: Run) -> Arguments | None:
    if not run.blockers:
        return None if run.findings.untried else ("check", str(run.path))
    skips = [each.advised_options.get("skip") for each in run.blockers]
    if all(skips):
        all_skips = list(dict.fromkeys([*run.manifest.options.skip, *skips]))
        return "check", str(run.path), *flags_for({"skip": all_skips})
    flags = _better_flags(run) or _better_pipeline(run)
    return ("check", str(run.path), *flags) if flags else None


def advised_flags(run: Run) -> str | None:
    """Find the flags of IREE's with which none of the blockers is one."""
    advised = {each.advised_options.get("iree_flags") for each in run.blockers}
    return str(*advised) if len(advised) == 1 and None not in advised else None


def _better_flags(run: Run) -> Arguments:
    return tuple(flags_for({"iree_flags": advised_flags(run)}))


def _better_pipeline(run: Run) -> Arguments | None:
    """Return the flags for a pipeline in which none of the blockers is one."""
    # Who compiles with IREE has no use for torch-mlir's own routes.
    for name in () if run.manifest.pipeline.has_phases else run.blockers[0].other_pipelines:
        if all(blocker.other_pipelines.get(name) for blocker in run.blockers):
            # Another pipeline drops --to, and the user's program may be unable to go further.
            stop = run.manifest.options.to if "opt" in run.manifest.versions else None
            if stop and stop not in named_pipelines()[name].stage_names:
                stop = name
            return "--pipeline", name, *flags_for({"to": stop})
    return None
