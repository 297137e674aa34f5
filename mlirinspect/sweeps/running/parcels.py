"""Carries a job's files to a worker that shares no disk with us, and its runs back."""

import io
import os
import tarfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import zstandard

from mlirinspect.process import scratch_folder
from mlirinspect.records.pipeline.files import pipeline_files
from mlirinspect.sweeps.dependencies import source_files
from mlirinspect.sweeps.results import Result
from mlirinspect.sweeps.running.job import Job, run_job


@dataclass(frozen=True, repr=False)
class Parcel:
    job: Job
    """The job's paths are those within `inputs`."""
    inputs: bytes
    folder: Path
    """This is where the sender's working directory lies within `inputs`."""


def wrap(job: Job) -> Parcel:
    """The worker gets the same layout, so relative paths and the names in origins hold there."""
    model = job.model
    files = {*source_files(model), *(f for each in model.pipelines for f in pipeline_files(each))}
    inputs = _pack(((file, _inside(file)) for file in files), follow_links=True)
    own = [each for each in model.pipelines if pipeline_files(each)]
    return Parcel(_moved(job, _inside, own), inputs, _inside(Path.cwd()))


def run_parcel(
    parcel: Parcel, stopped: Callable[[], bool] = lambda: False, disk: str | None = None
) -> tuple[list[Result], bytes]:
    """Unpack a parcel and carry out its job, on a worker."""
    with scratch_folder(disk) as scratch:
        inputs, runs = (scratch.resolve() / name for name in ("inputs", "runs"))
        unpack(parcel.inputs, inputs)
        (inputs / parcel.folder).mkdir(parents=True, exist_ok=True)
        own = [each for each in parcel.job.model.pipelines if each and (inputs / each).is_file()]
        job = _moved(parcel.job, inputs.joinpath, own)
        results = run_job(job, runs, stopped, inputs / parcel.folder)
        return results, _pack((run, Path(run.name)) for run in runs.iterdir() if run.is_dir())


def _moved(job: Job, move: Callable[[Path], Path], files: Collection[str | None]) -> Job:
    """Apply `move` to the job's paths. Of its pipelines, only those in `files` are moved."""
    model = job.model.moved(move)
    pipelines = tuple(str(move(Path(e))) if e and e in files else e for e in model.pipelines)
    return replace(job, model=replace(model, pipelines=pipelines, files=()))


def unpack(data: bytes, folder: Path) -> None:
    with (
        zstandard.ZstdDecompressor().stream_reader(data) as stream,
        tarfile.open(fileobj=stream, mode="r|") as archive,
    ):
        archive.extractall(folder, filter="data")


def _pack(entries: Iterable[tuple[Path, Path]], *, follow_links: bool = False) -> bytes:
    """Make a compressed archive. Unless links are followed, shared weights are in it once."""
    packed = io.BytesIO()
    with (
        zstandard.ZstdCompressor(level=1).stream_writer(packed, closefd=False) as stream,
        tarfile.open(fileobj=stream, mode="w|", dereference=follow_links) as archive,
    ):
        for path, name in entries:
            archive.add(path, name.as_posix())
    return packed.getvalue()


def _inside(path: Path) -> Path:
    return Path(*Path(os.path.abspath(path)).parts[1:])  # noqa: PTH100 (links must stay unresolved)
