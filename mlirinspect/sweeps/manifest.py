"""Reads a TOML manifest: settings for all models at the top, then a [[model]] for each."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, suggest
from mlirinspect.records.options import Options, given
from mlirinspect.records.pipeline import shipped_pipelines
from mlirinspect.records.settings import STRING, STRINGS, ExpectedType, check_table, read_toml
from mlirinspect.run.files import folder_name
from mlirinspect.sweeps.models import SweptModel

_WHOLE = ExpectedType(int, "a whole number")
_SHARED_KEYS = {
    **dict.fromkeys(("pipelines", "set", "skip", "dynamic", "config", "dim", "range"), STRINGS),
    "backend_legal_ops": STRINGS,
    **dict.fromkeys(("decomposition_table", "func_name", "workarounds"), STRING),
    **dict.fromkeys(("pass_pipeline", "from", "to", "task", "dtype", "revision"), STRING),
    **dict.fromkeys(("timeout", "budget", "rtol", "atol"), ExpectedType(float, "a number")),
    **dict.fromkeys(
        (
            "check",
            "example_only",
            "no_source",
            "attention_mask",
            "trust_remote_code",
            "no_weights",
            "random_weights",
            "decode",
            "strict",
            "import_symbolic_shape_expressions",
            "experimental_support_mutation",
        ),
        ExpectedType(bool, "true or false"),
    ),
    "memory_limit": ExpectedType(str | int, 'a size, such as "4G"'),
    **dict.fromkeys(("seq_len", "opset"), _WHOLE),
}
_MODEL_KEYS = {"source": STRING, "name": STRING, "files": STRINGS, "inputs": STRING, "part": _WHOLE}
_OF_THE_COMPARISON = ("inputs", "rtol", "atol", "range", "example_only")
_MODELS = ExpectedType(list[dict[str, object]], "tables, each of which begins with [[model]]")
_HOW = 'Begin each model with [[model]], and give it a source = "...".'


def read_manifest(file: Path) -> list[SweptModel]:
    if not file.exists():
        hint = suggest(str(file), map(str, file.parent.glob("*.toml")))
        raise InputError(f"{file} does not exist", hint)
    table = read_toml(file, "A manifest")
    if "stage" in table:
        raise InputError(f"{file} is a pipeline, not a manifest", "Give it to --pipeline.")
    shared = _checked(table, _SHARED_KEYS | {"model": _MODELS}, str(file))
    if not (entries := shared.pop("model", [])):
        raise InputError(f"{file} lists no models", _HOW)
    return [
        _model(entry, shared, file.parent, f"{file}, model {number}")
        for number, entry in enumerate(entries, 1)
    ]


def _model(entry: dict[str, Any], shared: dict[str, Any], folder: Path, where: str) -> SweptModel:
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
        settings = inherited | own
        model = SweptModel(
            own["source"],
            name,
            tuple(pipelines) or (None,),
            _options(own),
            files,
            settings.get("check"),
            {key: settings[key] for key in _OF_THE_COMPARISON if key in settings},
        )
        model = model.moved(lambda path: folder / path.expanduser())
        if "workarounds" in inherited:
            inherited["workarounds"] = str(folder / Path(inherited["workarounds"]).expanduser())
        model = model.with_options(_options(inherited))
        replace(model, name=name or model.description).check()
    except InputError as error:
        raise InputError(f"{where}: {error.message}", error.hint) from None
    return model


def _options(table: dict[str, Any]) -> Options:
    options: Any = {"from_" if key == "from" else key: value for key, value in table.items()}
    for key in ("source", "name", "files", "pipelines", "check", *_OF_THE_COMPARISON):
        options.pop(key, None)
    return given(options)


def _checked(table: dict[str, Any], keys: dict[str, ExpectedType], where: str) -> dict[str, Any]:
    """A key may have the dashes of its flag, and one string may stand for a list of one."""
    table = {key.replace("-", "_"): value for key, value in table.items()}
    table |= {k: [v] for k, v in table.items() if keys.get(k) == STRINGS and isinstance(v, str)}
    check_table(table, keys, where, lambda key: _hint(key, table[key]))
    return table


def _hint(key: str, value: object) -> str:
    if key in _MODEL_KEYS:
        return f"It belongs to one model. {_HOW}"
    if key in Options.__annotations__ and key != "pipeline":
        return "That is for the command line, not for a manifest."
    if isinstance(value, dict) and value.keys() & _SHARED_KEYS:
        return f"Write its settings without the line [{key}]."
    return ""
