"""Pipeline files: the shipped ones and the user's own."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, suggest
from mlirinspect.records.pipeline.passes import parse_passes
from mlirinspect.records.pipeline.stages import Pipeline, Stage

DEFAULT_PIPELINE = "tosa"

_PACKAGE = Path(__file__).parents[2]
# A wheel has the folder inside the package; a checkout has it beside the package.
_SHIPPED = next(
    folder for folder in (_PACKAGE / "pipelines", _PACKAGE.parent / "pipelines") if folder.is_dir()
)
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u201c\u201d\u2018\u2019", "  \"\"''", "\u200b\ufeff")
_FILE_KEYS: dict[str, type] = {"description": str, "stage": list}
_STAGE_KEYS: dict[str, type] = {"name": str, "passes": list, "dialects": list, "include": str}


@cache
def shipped_pipelines() -> dict[str, Pipeline]:
    """By name, the default first."""
    files = sorted(_SHIPPED.glob("*.toml"), key=lambda f: (f.stem != DEFAULT_PIPELINE, f.stem))
    return {file.stem: _read_pipeline(file) for file in files}


def load_pipeline(name_or_file: str) -> Pipeline:
    if name_or_file in shipped_pipelines():
        return shipped_pipelines()[name_or_file]
    if not name_or_file.endswith(".toml") and not Path(name_or_file).is_file():
        hint = suggest(name_or_file, shipped_pipelines())
        raise InputError(f"unknown pipeline '{name_or_file}'", f"{hint} A .toml file works too.")
    return _read_pipeline(_locate(name_or_file, Path()))


def _locate(file: str, beside: Path) -> Path:
    for folder in (beside, _SHIPPED):
        if (folder / file).is_file():
            return folder / file
    shipped = (path.relative_to(_SHIPPED).as_posix() for path in _SHIPPED.rglob("*.toml"))
    raise InputError(f"there is no pipeline file '{beside / file}'", suggest(file, shipped))


def _read_pipeline(file: Path) -> Pipeline:
    table = _read_table(file)
    pipeline = Pipeline(file.stem, tuple(_stages(file, ())), table.get("description", ""))
    if not pipeline.stages:
        raise InputError(f"{file} has no stages", "Add a [[stage]] with a name and its passes.")
    for name in pipeline.stage_names:
        if pipeline.stage_names.count(name) > 1:
            raise InputError(f"{file}: the stage name '{name}' is taken", "Rename one stage.")
    return pipeline


def _stages(file: Path, including: tuple[Path, ...]) -> Iterator[Stage]:
    if file.resolve() in including:
        raise InputError(f"{file} includes itself", "Rename the file, or remove the include.")
    for number, table in enumerate(_read_table(file).get("stage", []), 1):
        where = f"{file}, stage {number}"
        _check_keys(table, _STAGE_KEYS, where)
        if table.keys() == {"include"}:
            yield from _stages(_locate(table["include"], file.parent), (*including, file.resolve()))
        elif "include" in table or not {"name", "passes"} <= table.keys():
            raise InputError(f"{where} needs either 'name' and 'passes', or 'include' alone")
        else:
            passes = (
                each for text in _strings(table, "passes", where) for each in parse_passes(text)
            )
            yield Stage(table["name"], tuple(passes), _strings(table, "dialects", where))


def _read_table(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(text_as_saved(file.read_bytes()))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}", "A pipeline file is TOML.") from None
    _check_keys(table, _FILE_KEYS, str(file))
    return table


def text_as_saved(content: bytes) -> str:
    """As editors, PowerShell and web pages leave it. Nothing in a pipeline needs these marks."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    text = re.sub(r"\r+\n?", "\n", text).translate(_TYPOGRAPHY)
    return re.sub(r"^```\w*$", "", text, flags=re.MULTILINE)


def _check_keys(table: object, types: dict[str, type], where: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{where} is not a table", "Begin each stage with [[stage]].")
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{where}: unknown key '{key}'", suggest(key, types))
        if not isinstance(value, types[key]):
            hint = "Begin each stage with [[stage]]." if key == "stage" else ""
            wanted = "a string" if types[key] is str else "a list"
            raise InputError(f"{where}: '{key}' must be {wanted}", hint)


def _strings(table: dict[str, Any], key: str, where: str) -> tuple[str, ...]:
    if not all(isinstance(item, str) for item in table.get(key, ())):
        raise InputError(f"{where}: '{key}' must be a list of strings")
    return tuple(table.get(key, ()))
