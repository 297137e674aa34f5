"""The command that makes a run, rebuilt so that it holds no absolute path."""

import shlex
from dataclasses import asdict, fields
from typing import Any

from mlirinspect.api.planning.plan import Plan
from mlirinspect.records.options import (
    SOURCE_OPTIONS,
    ImportOptions,
    LoweringOptions,
    Options,
    flags_for,
)
from mlirinspect.records.origin import public_path
from mlirinspect.sources import Source
from mlirinspect.toolchain import Toolchain

_OF_THE_PIPELINE = ("pipeline", "pass_pipeline")
_OF_THE_IMPORT = (
    "part",
    *(field.name for group in (*SOURCE_OPTIONS, ImportOptions) for field in fields(group)),
)


def given_for(verb: str, source: Source, options: Options) -> dict[str, Any]:
    """Collect the options of the import and the pipeline: those given, over an earlier run's."""
    kept = (*_OF_THE_PIPELINE, *_OF_THE_IMPORT)
    given: dict[str, Any] = {name: value for name, value in options.items() if name in kept}
    for name in given.keys() & {"pipeline", "workarounds"}:
        given[name] = public_path(str(given[name]))
    if "import_" in given:
        given["import_"] = [public_path(each) for each in given["import_"]]
    if "decomposition_table" in given:
        from mlirinspect.pytorch.decompositions import table_text

        given["decomposition_table"] = table_text(given["decomposition_table"])
    if source.earlier:
        replaced = _OF_THE_PIPELINE if given.keys() & _OF_THE_PIPELINE else ()
        earlier = source.earlier.manifest.given
        given = {name: value for name, value in earlier.items() if name not in replaced} | given
    if verb == "fix":
        given.pop("workarounds", None)
    return {name: given[name] for name in kept if name in given}


def command_for(verb: str, plan: Plan, toolchain: Toolchain) -> str:
    """Where the source is a run, the command names that run's source and the inherited options."""
    source, options = plan.source, plan.options
    defaults = asdict(LoweringOptions())
    lowering = asdict(plan.lowering)
    chosen = {
        **given_for(verb, source, options),
        "opt": toolchain.program_name,
        "then_wheel": options.get("then_wheel"),
        **{name: value for name, value in lowering.items() if value != defaults[name]},
    }
    if source.recorded_by and not source.earlier:
        return source.recorded_by
    if source.recorded_by:
        return (
            f"{source.recorded_by}; {shlex.join(['mlirinspect', verb, 'RUN', *flags_for(chosen)])}"
        )
    typed = "-" if source.description == "stdin" else source.description
    return shlex.join(["mlirinspect", verb, typed, *flags_for(chosen)])
