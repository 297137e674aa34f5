"""Where a sweep keeps its runs. The sweep puts them there, and their reports link back."""

from pathlib import Path

RECORD = "sweep.json"
INDEX = "index.html"
_RUNS = "runs"
_FIXED = "-fixed"


def place_of(model: str, pipeline: str) -> Path:
    """Return the folder of a run, relative to its sweep."""
    return Path(_RUNS, model, pipeline)


def place_in_sweep(run: Path) -> Path | None:
    """Return the folder of a run relative to the sweep that holds it, if one does."""
    is_in_sweep = run.match(f"{_RUNS}/*/*") and (run.parents[2] / RECORD).is_file()
    return place_of(run.parent.name, run.name) if is_in_sweep else None


def fixed_beside(run: Path) -> Path:
    """Return the folder for the run of `fix`, given that of the run that failed."""
    return run.with_name(run.name + _FIXED)


def failed_beside(fixed: Path) -> Path:
    return fixed.with_name(fixed.name.removesuffix(_FIXED))
