"""Pipeline files: the shipped ones and the user's own."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from mlirinspect.errors import InputError, suggest
from mlirinspect.records.pipeline.passes import parse_passes
from mlirinspect.records.pipeline.stages import Pipeline, Stage
from mlirinspect.records.settings import STRING, STRINGS, ExpectedType, check_table, read_toml

DEFAULT_PIPELINE, IREE_PIPELINE = "tosa", "iree"

_MOST_FILES = 100
_PACKAGE = Path(__file__).parents[2]
# A wheel has the folder inside the package; a checkout has it beside the package.
_SHIPPED = next(
    folder for folder in (_PACKAGE / "pipelines", _PACKAGE.parent / "pipelines") if folder.is_dir()
)
_STAGES = ExpectedType(list[dict[str, object]], "tables, each of which begins with [[stage]]")
_STAGE_KEYS = {
    "name": STRING,
    "passes": STRINGS,
    "dialects": STRINGS,
    "leaves": STRINGS,
    "include": STRING,
}


@cache
def named_pipelines() -> dict[str, Pipeline]:
    """Load every pipeline that `--pipeline` knows by name, the default first."""
    files = sorted(_SHIPPED.glob("*.toml"), key=lambda f: (f.stem != DEFAULT_PIPELINE, f.stem))
    return {file.stem: _read_pipeline(file, []) for file in files}


def shipped_pipelines() -> dict[str, Pipeline]:
    """List torch-mlir's own routes, without those that only extend another, like tosa-profile."""
    named = named_pipelines().items()
    return {name: each for name, each in named if "-" not in name and not each.has_phases}


def shipped_pipeline_file(name: str) -> Pipeline:
    """Load the package's own file, as "stages/llvm.toml", whatever the working directory has."""
    return _read_pipeline(_SHIPPED / name, [])


def load_pipeline(name_or_file: str) -> Pipeline:
    if name_or_file in named_pipelines():
        return named_pipelines()[name_or_file]
    if not name_or_file.endswith(".toml") and not Path(name_or_file).is_file():
        hint = suggest(name_or_file, named_pipelines())
        raise InputError(f"unknown pipeline '{name_or_file}'", f"{hint} A .toml file works too.")
    return _read_pipeline(_locate(name_or_file, Path()), [])


def pipeline_files(name_or_file: str | None) -> list[Path]:
    """List the user's pipeline file, and the other files of the user's that it includes."""
    files: list[Path] = []
    if name_or_file and name_or_file not in named_pipelines() and Path(name_or_file).is_file():
        _read_pipeline(Path(name_or_file), files)
    return files[:1] + [each for each in files[1:] if not each.is_relative_to(_SHIPPED)]


def _locate(file: str, beside: Path) -> Path:
    for folder in (beside, _SHIPPED):
        if (folder / file).is_file():
            return folder / file
    shipped = (path.relative_to(_SHIPPED).as_posix() for path in _SHIPPED.rglob("*.toml"))
    raise InputError(f"there is no pipeline file '{beside / file}'", suggest(file, shipped))


def _read_pipeline(file: Path, read: list[Path], including: tuple[Path, ...] = ()) -> Pipeline:
    """Read a pipeline file with its includes, and add each file that is read to `read`."""
    if file.resolve() in including:
        raise InputError(f"{file} includes itself", "Rename the file, or remove the include.")
    read.append(file)
    if len(read) > _MOST_FILES:
        message = f"{read[0]} includes more than {_MOST_FILES} files, directly or not"
        raise InputError(message, "Write its stages into fewer files.")
    table = read_toml(file, "A pipeline file")
    check_table(table, {"description": STRING, "stage": _STAGES}, str(file))

    def stages() -> Iterator[Stage]:
        for number, stage in enumerate(table.get("stage", []), 1):
            where = f"{file}, stage {number}"
            check_table(stage, _STAGE_KEYS, where)
            if stage.keys() == {"include"}:
                included = _locate(stage["include"], file.parent)
                yield from _read_pipeline(included, read, (*including, file.resolve())).stages
            elif "include" in stage or not {"name", "passes"} <= stage.keys():
                raise InputError(f"{where} needs either 'name' and 'passes', or 'include' alone")
            else:
                passes = (each for text in stage["passes"] for each in parse_passes(text))
                dialects, leaves = (tuple(stage.get(key, ())) for key in ("dialects", "leaves"))
                yield Stage(stage["name"], tuple(passes), dialects, leaves)

    pipeline = Pipeline(file.stem, tuple(stages()), table.get("description", ""))
    if not pipeline.stages and not including:
        raise InputError(f"{file} has no stages", "Add a [[stage]] with a name and its passes.")
    for name in pipeline.stage_names:
        if pipeline.stage_names.count(name) > 1:
            raise InputError(f"{file}: the stage name '{name}' is taken", "Rename one stage.")
    return pipeline
