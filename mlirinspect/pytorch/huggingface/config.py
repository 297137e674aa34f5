"""Applies `--config KEY=VALUE` to a model's config."""

import json
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import transformers

from mlirinspect.errors import InputError, unknown

# A config takes these, but keeps them under other names.
_IMPLEMENTATIONS = ("attn_implementation", "experts_implementation")


def parts_of(config: Any, prefix: str = "") -> dict[str, Any]:
    """List the config and those of its towers, by their keys' prefix, as in "text_config."."""
    parts = {prefix: config}
    for name in config.sub_configs:
        if isinstance(part := getattr(config, name, None), transformers.PretrainedConfig):
            parts |= parts_of(part, f"{prefix}{name}.")
    return parts


def overridden(config: Any, settings: Sequence[str]) -> tuple[Any, list[str]]:
    """Return a new config, and each change in words.

    A key that the config lacks is set in every tower that has it, so `num_hidden_layers=2`
    shortens both of CLIP's. The config is built anew, which validates the values.
    """
    if not settings:
        return config, []
    values, parts, changes = config.to_dict(), parts_of(config), []
    for setting in settings:
        key, value = _parse(setting)
        if key in _IMPLEMENTATIONS:
            values[key] = value
            changes.append(f"{key} to {value}")
            continue
        for path in _paths_of(key, values, parts):
            *towers, name = path.split(".")
            table = values
            for tower in towers:
                table = table[tower]
            changes.append(f"{path} from {table[name]} to {value}")
            _set(table, name, value)
    try:
        return type(config).from_dict(values), changes
    except Exception as error:
        said = " ".join(str(error).split())
        raise InputError(f"transformers refuses this config: {said}", "Change --config.") from None


def _parse(setting: str) -> tuple[str, Any]:
    key, equals, text = (each.strip() for each in setting.partition("="))
    if not (key and equals and text):
        hint = "Write KEY=VALUE, as in num_hidden_layers=2."
        raise InputError(f"cannot read --config '{setting}'", hint)
    try:
        return key, json.loads(text.lower() if text in ("True", "False") else text)
    except (ValueError, RecursionError):
        return key, text


def _paths_of(key: str, values: dict[str, Any], parts: dict[str, Any]) -> list[str]:
    """Find where a key is stored. A common name may stand for one like GPT-2's `n_layer`."""
    stored = {path: path for path in _paths_in(values)}
    for prefix, part in parts.items():
        names = {prefix + common: prefix + own for common, own in part.attribute_map.items()}
        stored |= {common: own for common, own in names.items() if own in stored}
    if key in stored:
        return [stored[key]]
    if in_towers := [stored[prefix + key] for prefix in parts if prefix + key in stored]:
        return in_towers
    raise unknown("config key", key, [*stored, *_IMPLEMENTATIONS])


def _paths_in(table: dict[Any, Any]) -> list[str]:
    inner = {key: _paths_in(value) for key, value in table.items() if isinstance(value, dict)}
    paths = [*table, *(f"{key}.{path}" for key, each in inner.items() for path in each)]
    return [path for path in paths if isinstance(path, str)]


def _set(table: dict[str, Any], name: str, value: Any) -> None:
    """Lists with an entry for each layer, such as `layer_types`, follow the number of layers."""
    old, table[name] = table[name], value
    if "layer" in name and isinstance(value, int) and value >= 0:
        for key, entries in table.items():
            if "layer" in key and isinstance(entries, list) and len(entries) == old:
                table[key] = list(islice(cycle(entries), value))
