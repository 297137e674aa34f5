"""The command that makes a run, rebuilt so that it holds no absolute path."""

import contextlib
import shlex
from dataclasses import asdict, fields
from typing import Any

from mlirinspect.api.planning import lowering_options
from mlirinspect.options import LoweringOptions, ModelOptions, Options
from mlirinspect.origin import public_path
from mlirinspect.sources import EarlierRun, Source
from mlirinspect.toolchain import Toolchain

_OF_THE_PIPELINE = ("pipeline", "pass_pipeline")
_OF_THE_IMPORT = ("part", *(field.name for field in fields(ModelOptions)))


def command_for(verb: str, source: Source, options: Options, toolchain: Toolchain) -> str:
    """For a run as the source, it starts from that run's own source, with what it inherits."""
    given: dict[str, Any] = dict(options)
    if "pipeline" in given:
        given["pipeline"] = public_path(str(given["pipeline"]))
    if isinstance(source, EarlierRun):
        replaced = _OF_THE_PIPELINE if given.keys() & _OF_THE_PIPELINE else ()
        earlier = _options_in(source.run.manifest.command)
        given |= {name: value for name, value in earlier.items() if name not in replaced}
    defaults = asdict(LoweringOptions())
    lowering = asdict(lowering_options(source, options))
    chosen = {
        **{name: given.get(name) for name in (*_OF_THE_PIPELINE, *_OF_THE_IMPORT)},
        "opt": toolchain.versions().get("opt"),
        "then_wheel": options.get("then_wheel"),
        **{name: value for name, value in lowering.items() if value != defaults[name]},
    }
    words = ["mlirinspect", verb, source.description]
    for name, value in chosen.items():
        for each in value if isinstance(value, tuple) else [value]:
            if each is not None:
                words += [_flag(name)] if each is True else [_flag(name), str(each)]
    return shlex.join(words)


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def _options_in(command: str) -> dict[str, tuple[str | bool, ...]]:
    """Those of the import and the pipeline, which a run keeps nowhere else."""
    names = {_flag(name): name for name in (*_OF_THE_PIPELINE, *_OF_THE_IMPORT)}
    found: dict[str, tuple[str | bool, ...]] = {}
    with contextlib.suppress(ValueError):
        words = shlex.split(command)
        for word, following in zip(words, [*words[1:], "--"], strict=False):
            if name := names.get(word):
                found[name] = (*found.get(name, ()), following.startswith("--") or following)
    return found
