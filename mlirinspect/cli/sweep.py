"""`mlirinspect sweep`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

import mlirinspect
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.cli.common.arguments import (
    LIMITS,
    MODEL,
    NO_SOURCE,
    PIPELINE,
    TOOLCHAIN,
    Json,
    with_options,
)
from mlirinspect.errors import InputError
from mlirinspect.records.options import Options
from mlirinspect.sweeps.driver import DEFAULT_RUN_TIMEOUT
from mlirinspect.sweeps.views.terminal import result_line, sweep_json, sweep_lines
from mlirinspect.views.terminal.console import err, print_json, print_lines, text
from mlirinspect.views.terminal.live import LiveProgress

_SHARED = tuple(
    each
    for each in (*PIPELINE, *TOOLCHAIN, *MODEL, *LIMITS, NO_SOURCE)
    if each.name not in ("pipeline", "part", "jobs")
)


@with_options(_SHARED)
def sweep(
    options: Options,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help="Sources as `lower` takes them, or a manifest."),
    ],
    pipeline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="tosa (the default), linalg, stablehlo, or a .toml file. Repeatable.",
            rich_help_panel="Pipeline",
        ),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="SWEEP", help="List changes since; only regressions set status 1."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", metavar="N", help="Models at a time. Default: one per core."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    run_timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", help="For each run, export included.", rich_help_panel="Limits"
        ),
    ] = DEFAULT_RUN_TIMEOUT,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Its folder. Default: reports/NAME."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Make every run again, instead of resuming.")
    ] = False,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights", help="Store each model's weights with its runs.")
    ] = False,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write JUnit XML there too.")
    ] = None,
    json: Json = False,
) -> None:
    """Lower many models, rank their blockers, and compare with a baseline."""
    if junit and junit.is_dir():
        raise InputError(f"{junit} is a folder", "Give --junit the name of a file.")
    options |= {"jobs": jobs, "output": output, "force": force}
    try:
        with LiveProgress() as progress:
            options["progress"] = progress
            done = mlirinspect.sweep(
                sources,
                pipelines=pipeline or (),
                baseline=baseline,
                keep_weights=keep_weights,
                run_timeout=run_timeout,
                scheduler=scheduler,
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
    raise typer.Exit(0 if done.passed else 1)
