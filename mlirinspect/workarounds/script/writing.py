"""Writes `workarounds.py`: the rules of a recipe, and a copy of each function that they need."""

import ast
import inspect
import json
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from mlirinspect.pytorch import decompositions
from mlirinspect.records.pipeline import Pass
from mlirinspect.records.workaround import Workaround
from mlirinspect.runtime import padding
from mlirinspect.toolchain.own_passes import tosa_profile
from mlirinspect.workarounds import applying, quantised, sizes, transforms
from mlirinspect.workarounds.applying import Table
from mlirinspect.workarounds.branches import Branches
from mlirinspect.workarounds.dimensions import Dimension
from mlirinspect.workarounds.recipe import Programs, Recipe, Variant
from mlirinspect.workarounds.rewrites.common import Rule
from mlirinspect.workarounds.script.table import table_for
from mlirinspect.workarounds.trials import Trials

_PACKAGE = "mlirinspect.workarounds"
_COPIED_PACKAGES = tuple(f"{_PACKAGE}.{x}." for x in ("rewrites", "transforms", "quantised"))
_PROFILE_STAGES = ("tosa", "tosa-profile")
_ENTRY_POINTS = '''
def apply(program, decomposition_table=None):
    """Return the exported program, decomposed and with the workarounds in it."""
{body}


def export_and_import(f, *args, **kwargs):
    """Do as `torch_mlir.fx.export_and_import` does, with the workarounds."""
    own = inspect.signature(torch_mlir.fx.export_and_import).parameters
    inputs = {{name: kwargs.pop(name) for name in list(kwargs) if name not in own}}
    if not isinstance(f, torch.export.ExportedProgram):
        shapes, strict = kwargs.get("dynamic_shapes"), kwargs.get("strict", False)
        f = {export}(f, args, inputs, dynamic_shapes=shapes, strict=strict)
{importing}
'''
_EACH_PATH = '''\
# Paths are merged where a layer of one of these classes returns.
MERGING_LAYERS = {layers}
# These branches are traced on one side only.
SETTLED_BRANCHES = {settled}
# Of those, these are the model's own checks, which are left out.
CHECKS = {checks}


def export_each_path(model, *args, **kwargs):
    """Do as `torch.export.export` does, for a model that branches on a tensor's values."""
    with PathTracer(MERGING_LAYERS, SETTLED_BRANCHES, CHECKS).tracing(model):
        program = torch.export.export(model, *args, **kwargs)
    return with_paths_disarmed(program.run_decompositions({{}}))'''
_IMPORT_ONE = """\
program = apply(f, kwargs.pop("decomposition_table", None))
{preparing}
{profile}
return torch_mlir.fx.export_and_import(program, decomposition_table={{}}, **kwargs)"""
_IMPORT_EACH_SIZE = """\
table, function = kwargs.pop("decomposition_table", None), kwargs.pop("func_name", "main")
if not kwargs.get("fx_importer"):
    # One importer makes one module, and one copy of each weight.
    torch_mlir.dialects.torch.register_dialect(context := torch_mlir.ir.Context())
    kwargs["fx_importer"] = torch_mlir.fx.FxImporter(context=context, hooks=kwargs.get("hooks"))
for size, lengths in SIZES.items():
    program, kwargs["func_name"] = apply(at_size(f, lengths), table), f"{{function}}_{{size}}"
{preparing}
    if size != max(SIZES):
        unlowered = kwargs | {{"output_type": "raw"}}
        torch_mlir.fx.export_and_import(program, decomposition_table={{}}, **unlowered)
{profile}
return torch_mlir.fx.export_and_import(program, decomposition_table={{}}, **kwargs)"""
_SERVE = '''\
DIMENSION = {name}
# At each size, these axes of the flat inputs have these lengths.
SIZES = {lengths}
# Of the inputs and outputs with dimensions, these axes are padded and cut back. None forbids it.
INPUT_AXES = {input_axes}
OUTPUT_AXES = {output_axes}


def serve(call, *inputs):
    """Compute the flat outputs for NumPy inputs with {served}.

    `call(name, *arrays)` must run the compiled function of that name, and return its outputs.
    """

    def at(size, arrays):
        outputs = call(f"{function}_{{size}}", *arrays)
        return outputs if isinstance(outputs, list | tuple) else [outputs]

    return call_at_size(at, inputs, list(SIZES), INPUT_AXES, OUTPUT_AXES)'''
_FOR_THE_PROFILE = """\
if kwargs.get("output_type") in ("tosa", "tosa-profile", torch_mlir.fx.OutputType.TOSA):
    kwargs["output_type"] = "torch"
    module = torch_mlir.fx.export_and_import(program, decomposition_table={}, **kwargs)
    for each in TO_THE_PROFILE:
        parse = pass_manager if each in PASSES else PassManager.parse
        parse(each, module.context).run(module.operation)
    return module"""
_ABOVE_THE_TABLE = """\
# By op, and then by the calls' dtypes, their arguments, or their arguments with shapes. The closest
# entry counts, and its first choice that takes the call. None leaves the call as it is."""
_ALWAYS_IMPORTED = (
    "import inspect",
    "import torch",
    "import torch_mlir.fx",
    "from torch_mlir.extras.fx_decomp_util import get_decomposition_table",
)


def write_script(
    name: str,
    recipe: Recipe,
    variants: Sequence[Variant],
    found: Sequence[Workaround],
    trials: Trials,
    dimension: Dimension | None,
    branches: Branches | None,
) -> str:
    programs = variants[0].programs
    table, proved = table_for(recipe, variants)
    to_profile = _to_the_profile(trials.passes)
    preparing = _before_the_import(recipe, programs)
    importing = (_IMPORT_EACH_SIZE if dimension else _IMPORT_ONE).format(
        preparing=_indented(preparing) if dimension else "\n".join(preparing),
        profile=_FOR_THE_PROFILE * bool(to_profile),
    )
    entry_points = _ENTRY_POINTS.format(
        body=_indented(_body_of_apply(recipe, programs, bool(table))),
        export="export_each_path" if branches else "torch.export.export",
        importing=_indented(filter(None, importing.splitlines())),
    )
    if branches:
        entry_points += "\n\n" + _EACH_PATH.format_map(vars(branches))
    if dimension:
        entry_points += f"\n\n{_serving(dimension, trials.importing.func_name or 'main')}"
    rewrites = "\n".join(_table_as_code(table, proved)) if table else ""
    own, own_imports = _with_all_they_name(_names_in(ast.parse(rewrites)))
    shared, imports = _with_all_they_name(_names_in(ast.parse(entry_points)))
    parts = (
        _docstring(name, found)
        + "\n\n"
        + _import_lines({*_ALWAYS_IMPORTED, *own_imports, *imports}),
        *own.values(),
        rewrites,
        to_profile and f"TO_THE_PROFILE = {json.dumps(to_profile, indent=4)}",
        entry_points.strip(),
        *(text for each, text in shared.items() if each not in own),
    )
    return (
        "\n\n\n".join(dict.fromkeys(each for each in parts if isinstance(each, str) and each))
        + "\n"
    )


def write_helper(dimension: Dimension, function: str) -> str:
    """IR has no model to apply workarounds to. All that its caller needs is `serve`."""
    serving = _serving(dimension, function)
    shared, imports = _with_all_they_name(_names_in(ast.parse(serving)))
    docstring = '"""Calls the function of the compiled model that serves the size of its inputs."""'
    return (
        "\n\n\n".join([f"{docstring}\n\n{_import_lines(imports)}", serving, *shared.values()])
        + "\n"
    )


def _serving(dimension: Dimension, function: str) -> str:
    served = dimension.sizes
    return _SERVE.format(
        name=json.dumps(served.dimension),
        lengths=dimension.lengths,
        served=replace(served, dimension="a length").served,
        function=function,
        input_axes=served.input_axes,
        output_axes=served.output_axes if served.pads else None,
    )


def _to_the_profile(passes: Sequence[Pass]) -> list[str]:
    """Stock torch-mlir has no such output type, so the script runs the passes that `emit` would."""
    chosen = [each for each in passes if each.stage in _PROFILE_STAGES]
    if not any(each.stage == _PROFILE_STAGES[-1] for each in chosen):
        return []
    return [each.name if each.is_own else f"builtin.module({each.text})" for each in chosen]


def _table_as_code(table: Table, proved: Sequence[str]) -> Iterator[str]:
    yield f"{_ABOVE_THE_TABLE}\nREWRITES = {{"
    for op, entries in table.items():
        yield f"    {json.dumps(op)}: {{"
        for calls, choices in entries.items():
            listed = ", ".join(_as_code(each) if each else "None" for each in choices)
            yield f"        {json.dumps(calls)}: [{listed}],"
        yield "    },"
    yield "}"
    yield "# The rewrites were proved with this arithmetic in them."
    yield f"PROVED = {json.dumps(proved, indent=4)}"


def _as_code(rule: Rule) -> str:
    fields = (f", {name}={json.dumps(x)}" for name, x in [*rule._asdict().items()][1:] if x)
    return f"Rule({rule.function.__name__}{''.join(fields)})"


def _body_of_apply(recipe: Recipe, programs: Programs, has_rules: bool) -> Iterator[str]:
    if recipe.has(transforms.with_static_sizes):
        yield "program = with_static_sizes(program)"
    stock = decompositions.table_for(None)
    added = [op for op in programs.table if op not in stock]
    removed = [op for op in stock if op not in programs.table]
    default = "get_decomposition_table()" if programs.table else "{}"
    yield f"table = {default} if decomposition_table is None else decomposition_table"
    if added:
        yield f"added = {json.dumps(sorted(map(str, added)))}"
        yield "known = dict(torch.export.default_decompositions().materialize())"
        yield "known |= get_decompositions([operator.attrgetter(op)(torch.ops) for op in added])"
        yield "table = {op: how for op, how in known.items() if str(op) in added} | table"
    if kept := sorted(map(str, {*recipe.kept_whole, *(removed if programs.table else ())})):
        yield f"kept_whole = {json.dumps(kept)}"
        yield "table = {op: how for op, how in table.items() if str(op) not in kept_whole}"
    yield "program = program.run_decompositions(table) if table else program"
    yield from (f"program = transformed(program, {step.__name__})" for step in recipe.graph_steps)
    if has_rules:
        yield "choose = functools.partial(choices_in, REWRITES, PROVED)"
        yield "program = edited(program, lambda module: apply_rules(module, choose))"
    yield from (f"program = transformed(program, {step.__name__})" for step in recipe.last_steps)
    yield "return program"


def _before_the_import(recipe: Recipe, programs: Programs) -> Iterator[str]:
    if recipe.has(quantised.integer_products):
        yield "program = spelled_for_fusion(program)"
    if recipe.has(transforms.without_frozen_arguments):
        yield "program = without_frozen_arguments(program)"
    if programs.traced.graph_signature.non_persistent_buffers:
        yield "# The importer looks for buffers only in the state dict, which lacks these."
        yield "for name in program.graph_signature.non_persistent_buffers:"
        yield "    program.state_dict.setdefault(name, program.constants.get(name))"
    if recipe.legal_ops:
        yield f"legal = {json.dumps(recipe.legal_ops)}"
        yield 'kwargs["backend_legal_ops"] = [*(kwargs.get("backend_legal_ops") or ()), *legal]'


def _docstring(name: str, found: Sequence[Workaround]) -> str:
    lines = [f"Workarounds that get {name} through torch-mlir, written by `mlirinspect fix`.", ""]
    for each in found:
        where = "".join(f" ({place.file}:{place.line})" for place in each.places[:1])
        said = " ".join([f"{each.op}{where}: {each.replacement}.", *each.assumptions, *each.notes])
        said += "".join(f" It no longer checks {check}." for check in each.dropped_checks)
        lines += textwrap.wrap(said, 100, initial_indent="- ", subsequent_indent="  ")
    lines += ["", "Call `export_and_import` in the place of `torch_mlir.fx.export_and_import`.", ""]
    # File names are the user's text, and must not end the docstring.
    return '"""' + "\n".join(lines).replace("\\", "\\\\").replace('"""', r"\"\"\"") + '"""'


def _with_all_they_name(wanted: Iterable[str]) -> tuple[dict[str, str], set[str]]:
    """Collect the source of these definitions and of those that they use, and their imports."""
    definitions, imports = _library()
    sources: dict[str, str] = {}
    needed: set[str] = set()

    def add(name: str) -> None:
        if name in imports:
            needed.add(imports[name])
        elif name in definitions and name not in sources:
            sources[name] = ""
            for used in _names_in(ast.parse(definitions[name])):
                add(used)
            # After what it uses, since annotations are evaluated.
            del sources[name]
            sources[name] = definitions[name]

    for each in wanted:
        add(each)
    return sources, needed


@cache
def _library() -> tuple[dict[str, str], dict[str, str]]:
    """Map each name to its definition without decorators, or to the statement that imports it."""
    definitions, imports = dict[str, str](), {"functools": "import functools"}
    families = (m for name, m in sys.modules.items() if name.startswith(_COPIED_PACKAGES))
    for module in (applying, tosa_profile, padding, sizes, *families):
        source = inspect.getsource(module)
        for node in ast.parse(source).body:
            text = "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                definitions[node.name] = text
            elif isinstance(node, ast.Assign):
                definitions |= dict.fromkeys(re.findall(r"\w+", ast.unparse(node.targets[0])), text)
            elif isinstance(node, ast.AnnAssign):
                definitions[ast.unparse(node.target)] = text
            elif isinstance(node, ast.Import):
                imports |= {x.asname or x.name: f"import {ast.unparse(x)}" for x in node.names}
            elif isinstance(node, ast.ImportFrom) and _PACKAGE not in str(node.module):
                for each in node.names:
                    imports[each.asname or each.name] = (
                        f"from {node.module} import {ast.unparse(each)}"
                    )
    return definitions, imports


def _names_in(tree: ast.AST) -> list[str]:
    """List the names that the code reads, and does not bind itself."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return [node.id for node in names if node.id not in bound]


def _import_lines(statements: Iterable[str]) -> str:
    merged: dict[str, list[str]] = {}
    for each in sorted(statements, key=lambda each: (each.startswith("from"), each)):
        head, _, name = each.partition(" import ")
        merged.setdefault(head, []).append(name)
    lines = [
        f"{head} import {', '.join(names)}" if names[0] else head for head, names in merged.items()
    ]
    groups = (
        [each for each in lines if ("torch" in each) == is_torch] for is_torch in (False, True)
    )
    return "\n\n".join(map("\n".join, groups))


def _indented(lines: Iterable[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
