"""`doctor`: what is installed, what each toolchain can run, and whether it works."""

import shutil
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from mlirinspect.api.planning.passes import make_plan
from mlirinspect.errors import InputError, MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.records.failure import headline
from mlirinspect.records.options import LoweringOptions, StrPath
from mlirinspect.records.pipeline import SOURCE_STAGE, Pass, Pipeline, Stage, shipped_pipelines
from mlirinspect.repro.native import DEBUGGERS
from mlirinspect.toolchain import (
    Bindings,
    InvalidIR,
    OptWithWheel,
    Toolchain,
    UnknownPass,
    chosen_opt,
    find_opt,
)
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.toolchain.opt.program import torch_mlir_folder
from mlirinspect.versions import own_versions, unsupported, version_of

_PACKAGES = ("torch", "transformers", "onnx", "llvmlite")
# By the stage that they are at. A program without torch's passes may still take the second.
_TINY_SOURCES = {
    SOURCE_STAGE: """
        func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
          %0 = torch.aten.tanh %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
          return %0 : !torch.vtensor<[2],f32>
        }""",
    "tosa": """
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %0 = "tosa.tanh"(%x) : (tensor<2xf32>) -> tensor<2xf32>
          return %0 : tensor<2xf32>
        }""",
}


@dataclass(frozen=True)
class StageSupport:
    pipeline: str
    stage: str
    problem: str | None = None
    """If the toolchain cannot run the stage, this says why."""


@dataclass(frozen=True)
class ToolchainHealth:
    name: str
    path: Path | None
    versions: dict[str, str] = field(default_factory=dict)
    stages: tuple[StageSupport, ...] = ()
    works: bool = False
    trial: str = ""
    """This tells how a tiny lowering went."""
    gives_reasons: bool = False
    """The toolchain can tell why its patterns decline an op."""
    why_no_reasons: str = ""


@dataclass(frozen=True)
class Health:
    versions: dict[str, str | None]
    """A package that is not installed has the version None."""
    debuggers: tuple[str, ...]
    toolchains: tuple[ToolchainHealth, ...]
    untested: tuple[str, ...] = ()
    """Each names a version outside the range that mlirinspect is tested with. It may still work."""

    @property
    def works(self) -> bool:
        return all(each.works for each in self.toolchains)


def doctor(*, opt: StrPath | None = None) -> Health:
    """Examine the installed torch-mlir, and the program of `opt` or MLIRINSPECT_OPT."""
    program = chosen_opt(opt)
    own = find_opt(program) if program else None
    toolchains = [_examine("torch-mlir", torch_mlir_folder(), Bindings())]
    if own:
        toolchains.append(_examine(own.name, own.path, OptWithWheel(own)))
    versions = {**own_versions(), **{name: version_of(name) for name in _PACKAGES}}
    debuggers = tuple(filter(shutil.which, DEBUGGERS))
    return Health(versions, debuggers, tuple(toolchains), tuple(unsupported(versions)))


def _examine(name: str, path: Path | None, toolchain: Toolchain) -> ToolchainHealth:
    health = ToolchainHealth(name, path)
    try:
        with toolchain:
            health = replace(health, versions=toolchain.versions())
            stages, plans = [], []
            for pipeline in shipped_pipelines().values():
                planned = {}
                for stage in (each for each in pipeline.stages if mlir_passes(each.passes)):
                    planned[stage.name], problem = _plan(stage, toolchain)
                    stages.append(StageSupport(pipeline.name, stage.name, problem))
                plans.append(planned)
            health = replace(health, stages=tuple(stages))
            works, trial = _try(plans[0], toolchain)
            if works:
                deaf = _why_no_reasons(toolchain)
                health = replace(health, gives_reasons=not deaf, why_no_reasons=deaf)
    except MlirInspectError as error:
        return replace(health, trial=f"{error.message}. {error.hint}".strip())
    return replace(health, works=works, trial=trial)


def _why_no_reasons(toolchain: Toolchain) -> str:
    traces = toolchain.listen("module {}", [Pass("cse")], Limits())
    return traces[0].deaf if traces else "it died while mlirinspect listened"


def _plan(stage: Stage, toolchain: Toolchain) -> tuple[tuple[Pass, ...], str | None]:
    try:
        alone = Pipeline(stage.name, (stage,))
        return make_plan(alone, SOURCE_STAGE, LoweringOptions(), toolchain).passes, None
    except UnknownPass as unknown:
        return (), f"no pass {unknown.name}"
    except InputError as error:
        return (), error.message


def _try(plan: dict[str, tuple[Pass, ...]], toolchain: Toolchain) -> tuple[bool, str]:
    """Lower a tanh as far as the toolchain has the stages of the default pipeline."""
    names = [SOURCE_STAGE, *plan]
    source, what = "module {}", "reads and prints an empty module"
    passes: list[Pass] = []
    for start, tiny in _TINY_SOURCES.items():
        if stages := list(takewhile(plan.get, names[names.index(start) + 1 :])):
            source, passes = tiny, [each for stage in stages for each in plan[stage]]
            what = f"lowers a tanh from {start} to {stages[-1]}"
            break
    try:
        failure = toolchain.run(source, passes, Limits()).failure
    except InvalidIR as invalid:
        return False, f"cannot read a tiny module: {headline(invalid.error.message)}"
    if failure:
        return False, f"a tanh fails in {failure.pass_name}: {failure.brief}"
    return True, what
