"""Writes `workarounds.py`: the rules of a recipe, and a copy of each function that they need."""

import ast
import inspect
import json
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from mlirinspect.pytorch.decompositions import table_for
from mlirinspect.records.workaround import Workaround
from mlirinspect.workarounds import applying, transforms
from mlirinspect.workarounds.applying import Rules
from mlirinspect.workarounds.recipe import Programs, Recipe
from mlirinspect.workarounds.rewrites.common import Rule

_PACKAGE = "mlirinspect.workarounds"
_ENTRY_POINTS = '''
def apply(program, decomposition_table=None):
    """The exported program, decomposed and with the workarounds in it."""
{body}


def export_and_import(f, *args, **kwargs):
    """`torch_mlir.fx.export_and_import`, with the workarounds."""
    own = inspect.signature(torch_mlir.fx.export_and_import).parameters
    inputs = {{name: kwargs.pop(name) for name in list(kwargs) if name not in own}}
    if not isinstance(f, torch.export.ExportedProgram):
        shapes, strict = kwargs.get("dynamic_shapes"), kwargs.get("strict", False)
        f = torch.export.export(f, args, inputs, dynamic_shapes=shapes, strict=strict)
    program = apply(f, kwargs.pop("decomposition_table", None))
{ending}
    return torch_mlir.fx.export_and_import(program, decomposition_table={{}}, **kwargs)
'''
_ABOVE_THE_RULES = "# By op, and by the dtypes or all the arguments of the calls that fail."
_ALWAYS_IMPORTED = (
    "import inspect",
    "import torch",
    "import torch_mlir.fx",
    "from torch_mlir.extras.fx_decomp_util import get_decomposition_table",
)


def write_script(name: str, recipe: Recipe, programs: Programs, found: Sequence[Workaround]) -> str:
    rules = _general_rules(recipe, programs)
    entry_points = _ENTRY_POINTS.format(
        body=_indented(_body_of_apply(recipe, programs, bool(rules))),
        ending=_indented(_before_the_import(recipe, programs)),
    ).replace("None))\n\n", "None))\n")
    rows = (
        f"    ({json.dumps(op)}, {json.dumps(on)}): {_as_code(rule)},\n"
        for (op, on), rule in rules.items()
    )
    table = f"{_ABOVE_THE_RULES}\nREWRITES = {{\n{''.join(rows)}}}"
    own, own_imports = _with_all_they_name(_names_in(ast.parse(table)))
    shared, imports = _with_all_they_name(_names_in(ast.parse(entry_points)))
    parts = (
        _docstring(name, found)
        + "\n\n"
        + _import_lines({*_ALWAYS_IMPORTED, *own_imports, *imports}),
        *own.values(),
        *[table] * bool(rules),
        entry_points.strip(),
        *(text for each, text in shared.items() if each not in own),
    )
    return "\n\n\n".join(parts) + "\n"


def _as_code(rule: Rule) -> str:
    fields = (f", {name}={json.dumps(x)}" for name, x in [*rule._asdict().items()][1:] if x)
    return f"Rule({rule.function.__name__}{''.join(fields)})"


def _general_rules(recipe: Recipe, programs: Programs) -> Rules:
    """Where all calls of an op on some dtypes get one rewrite, its rule leaves out their shapes.

    The script then still serves when a batch size or a width changes.
    """
    dtypes: dict[tuple[str, str], str] = {}

    def code_with(rules: Rules) -> str:
        return str(programs.with_rules(recipe, rules).graph_module.code)

    rules: Rules = {call: each.rule for call, each in recipe.rules.items()}
    for change in recipe.changes:
        dtypes |= {call: on for cure in change.cures for call, on in cure.dtypes.items()}
    proved = code_with(rules)
    for op, on, function in dict.fromkeys((c[0], dtypes[c], f) for c, f in rules.items()):
        replaced = {c for c, f in rules.items() if (c[0], dtypes.get(c), f) == (op, on, function)}
        general = {c: f for c, f in rules.items() if c not in replaced} | {(op, on): function}
        if (op, on) not in rules and code_with(general) == proved:
            rules = general
    return rules


def _body_of_apply(recipe: Recipe, programs: Programs, has_rules: bool) -> Iterator[str]:
    if recipe.has(transforms.with_static_sizes):
        yield "program = with_static_sizes(program)"
    stock = table_for(None)
    added = [op for op in programs.table if op not in stock]
    removed = [op for op in stock if op not in programs.table]
    default = "get_decomposition_table()" if programs.table else "{}"
    yield f"table = {default} if decomposition_table is None else decomposition_table"
    if added:
        yield f"added = {json.dumps(sorted(map(str, added)))}"
        yield "known = dict(torch.export.default_decompositions().materialize())"
        yield "known |= torch._decomp.decomposition_table"
        yield "table = {op: how for op, how in known.items() if str(op) in added} | table"
    if kept := sorted(map(str, {*recipe.kept_whole, *(removed if programs.table else ())})):
        yield f"kept_whole = {json.dumps(kept)}"
        yield "table = {op: how for op, how in table.items() if str(op) not in kept_whole}"
    yield "program = program.run_decompositions(table) if table else program"
    yield from (f"program = {step.__name__}(program)" for step in recipe.graph_steps)
    yield (
        "return edited(program, lambda module: apply_rules(module, REWRITES))"
        if has_rules
        else "return program"
    )


def _before_the_import(recipe: Recipe, programs: Programs) -> Iterator[str]:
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
        said = " ".join([f"{each.op}{where}: {each.replacement}.", *each.assumptions])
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
    definitions, imports = dict[str, str](), dict[str, str]()
    families = (m for name, m in sys.modules.items() if name.startswith(f"{_PACKAGE}.rewrites."))
    for module in (applying, transforms, *families):
        source = inspect.getsource(module)
        for node in ast.parse(source).body:
            text = "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                definitions[node.name] = text
            elif isinstance(node, ast.Assign):
                definitions[ast.unparse(node.targets[0])] = text
            elif isinstance(node, ast.Import):
                imports |= {each.name: f"import {each.name}" for each in node.names}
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
