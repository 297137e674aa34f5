"""The arguments and options that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

from mlirinspect.cli.common.help import PanelOption
from mlirinspect.records.options import Options, flag_of, flags_for

Command = Callable[..., int | None]
"""A command returns its exit status."""
Decorator = Callable[[Command], Command]


def option(*flags: str, panel: str = "Options", **settings: Any) -> Decorator:
    return click.option(*flags, cls=PanelOption, panel=panel, **settings)


source_argument = click.argument(
    "source",
    help="hf:ID, a model folder, model.py:function, .pt2, .onnx, .mlir, .mlirbc, -, "
    "a dump log or a run.",
)
run_argument = click.argument("folder", type=Path, metavar="RUN", help="The folder of a run.")
no_diagnose_flag = option("--no-diagnose", is_flag=True, help="On failure, neither pin nor reduce.")
no_pager_flag = option("--no-pager", is_flag=True, help="Do not pipe the output to a pager.")
range_option = functools.partial(
    option,
    "--range",
    multiple=True,
    metavar="INPUT=LOW:HIGH",
    help="The values that this input takes. Default: all that the model accepts. Repeatable.",
)
json_flag = option("--json", is_flag=True, help="Print one JSON object and nothing else.")


class SharedOption(NamedTuple):
    name: str
    """The name is the option's key in `Options`."""
    add_to: Decorator


def _option(
    panel: str, name: str, kind: Any, metavar: str | None, help: str, *flags: str
) -> SharedOption:
    settings = {bool: {"is_flag": True}, list[str]: {"multiple": True}}.get(kind, {"type": kind})
    return SharedOption(
        name,
        option(flag_of(name), *flags, name, panel=panel, metavar=metavar, help=help, **settings),
    )


_passes = functools.partial(_option, "Pipeline")
PIPELINE = (
    _passes(
        "pipeline", str, "NAME", "tosa (default), tosa-profile, linalg, stablehlo, iree, FILE.toml."
    ),
    _passes("pass_pipeline", str, "TEXT", "Run these passes instead: 'builtin.module(...)'."),
    _passes("set", list[str], "PASS.OPTION=VALUE", "Set an option of a pass. Repeatable."),
    _passes("skip", list[str], "PASS", "Leave a pass out. Repeatable."),
    _passes("backend_legal_ops", list[str], "OP,...", "Ops that torch-backend must not decompose."),
    _passes("iree_flags", str, "'FLAGS'", "For iree-compile. Default: compile for this CPU."),
    _passes("from_", str, "STAGE", "The stage that the source is at. Detected by default."),
    _passes("to", str, "STAGE", "The last stage to reach. Default: llvm."),
    _passes("part", int, "N", "Of a lit file. Default: try each, and keep the first that fails."),
)

_toolchain = functools.partial(_option, "Toolchain")
TOOLCHAIN = (
    _toolchain("opt", str, "PROGRAM", "Your own mlir-opt-like program. Default: $MLIRINSPECT_OPT."),
    _toolchain(
        "then_wheel", bool, None, "Where that lacks a stage, go on with torch-mlir's wheel."
    ),
)

_limit = functools.partial(_option, "Limits")
LIMITS = (
    _limit("timeout", float, "SECONDS", "For each pass. Default: 120."),
    _limit("memory_limit", str, "SIZE", "For the compiler, as in 4G. Default: half of the memory."),
    _limit("jobs", int, "N", "Experiments at a time. Default: one per core.", "-j"),
    _limit("budget", float, "SECONDS", "For each search: pinning, reducing. Default: 300."),
    _limit("no_reasons", bool, None, "Do not listen for why the compiler's patterns decline."),
    _toolchain(
        "torch_mlir", str, "CHECKOUT", "Source, for C++ lines. Default: $MLIRINSPECT_TORCH_MLIR."
    ),
)

_model = functools.partial(_option, "Hugging Face models")
_onnx = functools.partial(_option, "ONNX models")
MODEL = (
    _model("task", str, "TASK", "Such as text-classification. Default: the config's architecture."),
    _model("seq_len", int, "N", "Tokens in the example input. Default: 128, or all positions."),
    _model("dynamic", list[str], "seq|batch", "Leave this dimension dynamic. Repeatable."),
    _model("attention_mask", bool, None, "Add an attention mask to the inputs."),
    _model("trust_remote_code", bool, None, "Run the code in the model's repository."),
    _model("no_weights", bool, None, "Build the model from its config alone."),
    _model("random_weights", bool, None, "The same, with seeded random weights, so that it runs."),
    _model("decode", bool, None, "One new token, with a static cache of --seq-len positions."),
    _model("dtype", str, "DTYPE", "float32, float16, bfloat16 or float64. Default: the config's."),
    _model("revision", str, "REVISION", "A branch, tag or commit. Default: main."),
    _model("config", list[str], "KEY=VALUE", "As in num_hidden_layers=2. Repeatable."),
    _onnx("dim", list[str], "NAME=SIZE", "Fix a symbolic dimension. Repeatable."),
    _onnx("opset", int, "N", "Convert the model to this opset first."),
)

_import = functools.partial(_option, "Importing PyTorch models")
IMPORT = (
    _import("decomposition_table", str, "TABLE", "default, core or none; or default,-aten.gelu"),
    _import("strict", bool, None, "Export with TorchDynamo."),
    _import("import_symbolic_shape_expressions", bool, None, "Bind dynamic sizes to symbols."),
    _import("experimental_support_mutation", bool, None, "Let the function change its inputs."),
    _import("func_name", str, "NAME", "The name of the function. Default: main."),
    _import("import_", list[str], "MODULE", "Import this module or .py file first. Repeatable."),
)
WORKAROUNDS = _import("workarounds", str, "FILE", "Apply this workarounds.py of `fix` first.")

NO_SOURCE = _option("Output", "no_source", bool, None, "Leave the Python text out of the report.")
OUTPUT = (
    _option("Output", "output", Path, "DIR", "The run's folder. Default: reports/NAME.", "-o"),
    _option("Output", "force", bool, None, "Replace the run that is there."),
    NO_SOURCE,
)


def toolchain_flags(options: Options) -> list[str]:
    """Repeat the toolchain's flags for a suggested command, since a run does not keep them."""
    return list(flags_for({each.name: options.get(each.name) or None for each in TOOLCHAIN}))


def with_options(*groups: tuple[SharedOption, ...]) -> Decorator:
    """Give a command these options, which it receives as one dictionary named `options`."""
    shared = [each for group in groups for each in group]

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def command(**values: Any) -> int | None:
            return function({each.name: values.pop(each.name) for each in shared}, **values)

        decorated: Command = command
        for each in reversed(shared):
            decorated = each.add_to(decorated)
        return decorated

    return decorate


source_options = with_options(PIPELINE, TOOLCHAIN, MODEL, IMPORT, (WORKAROUNDS,), LIMITS, OUTPUT)
fix_options = with_options(PIPELINE, TOOLCHAIN, MODEL, IMPORT, LIMITS, OUTPUT)
