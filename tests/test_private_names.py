"""torch's private names stay in few places, and out of the script that users keep."""

import ast

from mlirinspect.workarounds.script import writing
from tests.support import ROOT

PACKAGE = ROOT / "mlirinspect"
MAY_HAVE_THEM = {"pytorch/internals.py", "pytorch/saved/custom_ops.py"}
OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}
# The first three are of torch-mlir's importer, and the last is of transformers.
OF_OTHER_LIBRARIES = {"_c", "_cc", "_py_attr_tracker", "_from_config"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_names(code):
    """List what the code imports or reads that is private, and not its own.

    An op such as `aten._to_copy` is named so in every graph, and is no private name of Python's.
    """
    tree = ast.parse(code)
    own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (f"{getattr(node, 'module', '')}.{each.name}" for each in node.names)
            yield from (each for each in names if any(map(is_private, each.split("."))))
        elif isinstance(node, ast.Attribute) and is_private(node.attr):
            owner = ast.unparse(node.value).rpartition(".")[2]
            if owner not in ("self", "cls", "aten") and node.attr not in own | OF_NAMED_TUPLES:
                yield node.attr


def test_the_search_finds_each_way_to_name_one():
    code = "import torch._C\nfrom torch.utils import _pytree\nfrom torch._ops import A\nop._schema"
    assert len(list(private_names(code))) == 4
    assert not list(private_names("self._size, torch.ops.aten._to_copy, op.__name__"))


def test_they_are_gathered():
    """The layers keep torch out of all other folders."""
    files = [*PACKAGE.glob("pytorch/**/*.py"), *PACKAGE.glob("workarounds/**/*.py")]
    found = {
        (path, name)
        for file in files
        if (path := file.relative_to(PACKAGE).as_posix()) not in MAY_HAVE_THEM
        for name in private_names(file.read_text())
        if name not in OF_OTHER_LIBRARIES
    }
    assert found == set(), "Add these to pytorch/internals.py, and import them from there."


def test_nothing_that_a_script_may_copy_has_any():
    definitions, imports = writing._library()
    for code in (*definitions.values(), *imports.values()):
        assert list(private_names(code)) == [], code
    for code in definitions.values():
        borrowed = (imports.get(name, "") for name in writing._names_in(ast.parse(code)))
        assert not any("pytorch.internals" in each for each in borrowed), code
    assert "torch._" not in (PACKAGE / "workarounds/script/writing.py").read_text()
