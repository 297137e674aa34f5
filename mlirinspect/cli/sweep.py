"""`mlirinspect sweep`."""

import shutil
from pathlib import Path

import click

import mlirinspect
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.cli.common.arguments import (
    IMPORT,
    LIMITS,
    MODEL,
    NO_SOURCE,
    PIPELINE,
    TOOLCHAIN,
    WORKAROUNDS,
    json_flag,
    option,
    with_options,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.errors import InputError
from mlirinspect.records.options import Options
from mlirinspect.sweeps.driver import DEFAULT_RUN_TIMEOUT, DEFAULT_WORKER_TIMEOUT
from mlirinspect.sweeps.views.terminal import result_line, sweep_json, sweep_lines
from mlirinspect.views.terminal.console import err, print_json, print_lines, text
from mlirinspect.views.terminal.live import LiveProgress

_SHARED = tuple(
    each
    for each in (*PIPELINE, *TOOLCHAIN, *MODEL, *IMPORT, WORKAROUNDS, *LIMITS, NO_SOURCE)
    if each.name not in ("pipeline", "part", "jobs")
)


@click.command(cls=PanelCommand)
@click.argument(
    "sources",
    nargs=-1,
    required=True,
    metavar="SOURCE...",
    help="Sources as `lower` takes them, or a manifest.",
)
@option(
    "--baseline",
    type=Path,
    metavar="SWEEP",
    help="List changes since; only regressions set status 1.",
)
@option("--check", is_flag=True, help="Compare values too, as `check` does. A mismatch fails.")
@option("--fix", is_flag=True, help="Try `fix` on each model that fails.")
@option("--jobs", "-j", type=int, metavar="N", help="Models at a time. Default: one per core.")
@option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@option("--output", "-o", type=Path, metavar="DIR", help="Its folder. Default: reports/NAME.")
@option("--force", is_flag=True, help="Make every run again, instead of resuming.")
@option("--keep-weights", is_flag=True, help="Store each model's weights with its runs.")
@option("--junit", type=Path, metavar="FILE", help="Write JUnit XML there too.")
@json_flag
@option(
    "--pipeline",
    multiple=True,
    metavar="NAME",
    panel="Pipeline",
    help="As `lower` takes it. Repeatable.",
)
@option("--rtol", type=float, metavar="X", panel="Comparison", help="As in check, for every model.")
@option("--atol", type=float, metavar="X", panel="Comparison", help="As in check, for every model.")
@option("--example-only", is_flag=True, panel="Comparison", help="Generate no inputs.")
@option(
    "--run-timeout",
    default=DEFAULT_RUN_TIMEOUT,
    type=float,
    show_default=True,
    metavar="SECONDS",
    panel="Limits",
    help="For each run, export included.",
)
@option(
    "--worker-timeout",
    default=DEFAULT_WORKER_TIMEOUT,
    type=float,
    show_default=True,
    metavar="SECONDS",
    panel="Limits",
    help="For a Dask cluster that has no worker.",
)
@with_options(_SHARED)
def sweep(
    options: Options,
    sources: tuple[str, ...],
    pipeline: tuple[str, ...],
    baseline: Path | None,
    check: bool,
    rtol: float | None,
    atol: float | None,
    example_only: bool,
    fix: bool,
    jobs: int | None,
    scheduler: str | None,
    run_timeout: float,
    worker_timeout: float,
    output: Path | None,
    force: bool,
    keep_weights: bool,
    junit: Path | None,
    json: bool,
) -> int:
    if junit and junit.is_dir():
        raise InputError(f"{junit} is a folder", "Give --junit the name of a file.")
    options |= {"jobs": jobs, "output": output, "force": force}
    try:
        with LiveProgress() as progress:
            options["progress"] = progress
            done = mlirinspect.sweep(
                sources,
                pipelines=pipeline,
                baseline=baseline,
                check=check,
                rtol=rtol,
                atol=atol,
                example_only=example_only,
                fix=fix,
                keep_weights=keep_weights,
                run_timeout=run_timeout,
                scheduler=scheduler,
                worker_timeout=worker_timeout,
                on_result=lambda result: err.print(result_line(result)),
                **options,
            )
    except KeyboardInterrupt:
        again = "Without --force, the" if force else "The"
        err.print(text(f"{again} same command goes on from here."))
        raise
    if json:
        print_json(sweep_json(done))
    else:
        print_lines(sweep_lines(done))
    if junit and junit.resolve() != done.junit.resolve():
        with plain_disk_errors():
            junit.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(done.junit, junit)
    return 0 if done.passed else 1
