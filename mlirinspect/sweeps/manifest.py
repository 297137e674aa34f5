"""Reads a TOML manifest: settings for all models at the top, then a [[model]] for each."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, suggest
from mlirinspect.records.options import Options, given
from mlirinspect.records.pipeline import shipped_pipelines
from mlirinspect.records.pipeline.files import text_as_saved
from mlirinspect.run.files import folder_name
from mlirinspect.sweeps.models import Model

_STRING, _STRINGS, _WHOLE = "a string", "a list of strings", "a whole number"
_NUMBER, _FLAG, _SIZE = "a number", "true or false", 'a size, such as "4G"'
_TYPES: dict[str, tuple[type, ...]] = {
    _STRING: (str,),
    _STRINGS: (str, list),
    _WHOLE: (int,),
    _NUMBER: (int, float),
    _FLAG: (bool,),
    _SIZE: (str, int),
}
_SHARED_KEYS = {
    "pipelines": _STRINGS,
    "pass_pipeline": _STRING,
    "set": _STRINGS,
    "skip": _STRINGS,
    "from": _STRING,
    "to": _STRING,
    "timeout": _NUMBER,
    "memory_limit": _SIZE,
    "budget": _NUMBER,
    "no_source": _FLAG,
    "task": _STRING,
    "seq_len": _WHOLE,
    "dynamic": _STRINGS,
    "attention_mask": _FLAG,
    "trust_remote_code": _FLAG,
    "no_weights": _FLAG,
}
_MODEL_KEYS = {"source": _STRING, "name": _STRING, "files": _STRINGS, "part": _WHOLE}
_HOW = 'Begin each model with [[model]], and give it a source = "...".'


def read_manifest(file: Path) -> list[Model]:
    try:
        table = tomllib.loads(text_as_saved(file.read_bytes()))
    except FileNotFoundError:
        hint = suggest(str(file), map(str, file.parent.glob("*.toml")))
        raise InputError(f"{file} does not exist", hint) from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}", "A manifest is TOML.") from None
    if "stage" in table:
        raise InputError(f"{file} is a pipeline, not a manifest", "Give it to --pipeline.")
    entries = table.pop("model", [])
    shared = _checked(table, _SHARED_KEYS, str(file))
    if not entries or not isinstance(entries, list):
        raise InputError(f"{file} lists no models", _HOW)
    return [
        _model(entry, shared, file.parent, f"{file}, model {number}")
        for number, entry in enumerate(entries, 1)
    ]


def _model(entry: object, shared: dict[str, Any], folder: Path, where: str) -> Model:
    own = _checked(entry, _MODEL_KEYS | _SHARED_KEYS, where)
    if not own.get("source"):
        raise InputError(f"{where} has no source", _HOW)
    inherited = {key: value for key, value in shared.items() if key not in own}
    if own.keys() & {"pipelines", "pass_pipeline"}:
        inherited.pop("pipelines", None)
        inherited.pop("pass_pipeline", None)
    pipelines = [
        each if each in shipped_pipelines() or not each.endswith(".toml") else str(folder / each)
        for each in own.get("pipelines", inherited.get("pipelines", ()))
    ]
    name = own.get("name", "")
    if name and name != folder_name(name):
        hint = f"Write '{folder_name(name)}'."
        raise InputError(f"{where}: the name '{name}' does not suit a folder", hint)
    files = tuple(folder / each for each in own.get("files", ()))
    try:
        model = Model(own["source"], name, tuple(pipelines) or (None,), _options(own), files)
        if model.path:
            model = model.at(folder / model.path.expanduser())
        model = model.with_options(_options(inherited))
        replace(model, name=name or model.description).check()
    except InputError as error:
        raise InputError(f"{where}: {error.message}", error.hint) from None
    return model


def _options(table: dict[str, Any]) -> Options:
    options: Any = {"from_" if key == "from" else key: value for key, value in table.items()}
    for key in ("source", "name", "files", "pipelines"):
        options.pop(key, None)
    return given(options)


def _checked(table: object, keys: dict[str, str], where: str) -> dict[str, Any]:
    """With keys as the API spells them; the dashes of the command line work too."""
    if not isinstance(table, dict):
        raise InputError(f"{where} is not a table", _HOW)
    checked = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key not in keys:
            raise InputError(f"{where}: unknown key '{written}'", _hint(key, value, keys))
        if keys[key] == _STRINGS and isinstance(value, str):
            value = [value]
        items = value if isinstance(value, list) else ()
        if type(value) not in _TYPES[keys[key]] or any(type(each) is not str for each in items):
            raise InputError(f"{where}: '{written}' must be {keys[key]}")
        checked[key] = value
    return checked


def _hint(key: str, value: object, keys: dict[str, str]) -> str:
    if key in _MODEL_KEYS:
        return f"It belongs to one model. {_HOW}"
    if key in Options.__annotations__ and key != "pipeline":
        return "That is for the command line, not for a manifest."
    if isinstance(value, dict) and value.keys() & _SHARED_KEYS:
        return f"Write its settings without the line [{key}]."
    return suggest(key, keys if "source" in keys else [*keys, "model"])
