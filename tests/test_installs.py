"""What an installer is told, and what the product tells its users to install."""

import ast
import importlib.metadata
import json
import re
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mlirinspect.versions import SUPPORTED, unsupported
from tests.support import ROOT, cli

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = [Requirement(each) for each in PROJECT["dependencies"]]
OPTIONAL = {
    extra: [Requirement(each) for each in listed]
    for extra, listed in PROJECT["optional-dependencies"].items()
}


def imported_packages():
    for file in (ROOT / "mlirinspect").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_all_that_is_imported_is_declared():
    for_users = (each for extra, listed in OPTIONAL.items() if extra != "dev" for each in listed)
    declared = {canonicalize_name(each.name) for each in (*REQUIRED, *for_users)}
    # Only pytest loads the plugin.
    declared |= {"mlirinspect", "pytest"}
    providers = importlib.metadata.packages_distributions()
    undeclared = {
        package
        for package in set(imported_packages()) - sys.stdlib_module_names
        if declared.isdisjoint(map(canonicalize_name, providers.get(package, [package])))
    }
    assert undeclared == set()


def test_the_lock_file_pins_each_requirement_within_its_range():
    lines = (line.split("==") for line in (ROOT / "requirements.lock").read_text().split())
    pinned = {canonicalize_name(name): version for name, version in lines}
    for each in (*REQUIRED, *(one for listed in OPTIONAL.values() for one in listed)):
        assert each.name == "mlirinspect" or pinned[canonicalize_name(each.name)] in each.specifier


def test_the_installer_and_doctor_know_the_same_ranges():
    declared = {each.name: each.specifier for each in REQUIRED}
    assert SUPPORTED["python"].startswith(PROJECT["requires-python"])
    assert all(declared[name] == SUPPORTED[name] for name in SUPPORTED.keys() - {"python"})


def test_local_builds_are_within_the_range_and_a_later_nightly_is_not():
    assert not list(unsupported({"torch": "2.13.0+cpu", "python": "3.13.1", "transformers": None}))
    assert not list(unsupported({"torch": "2.14.0a0+git1234567"}))
    for name, version in (
        ("torch", "2.15.0.dev20270101"),
        ("torch", "2.9.1"),
        ("python", "3.14.0"),
    ):
        assert next(unsupported({name: version})).startswith(f"{name} {version} is untested")


def test_doctor_warns_of_a_torch_outside_the_range():
    (about := Path("site/torch-3.0.dist-info")).mkdir(parents=True)
    (about / "METADATA").write_text("Name: torch\nVersion: 3.0\n")
    done = cli("doctor", "--json", env={"PYTHONPATH": str(about.parent.resolve())})
    assert done.returncode == 0
    assert f"pip install 'torch{SUPPORTED['torch']}'" in json.loads(done.stdout)["untested"][-1]


def test_nothing_says_to_install_the_project_by_its_name():
    """It is not on PyPI, where that name finds nothing, or a stranger's package."""
    files = [*ROOT.glob("*.md")]
    for folder in ("docs", "examples", "mlirinspect"):
        files += (
            f for f in (ROOT / folder).rglob("*") if f.suffix in (".md", ".py", ".j2", ".toml")
        )
    by_name = re.compile(r"""(pipx?|uv)( \w+)* (install|add) (-\S+ )*['"]?mlirinspect(?!\S* @)""")
    assert [each.name for each in files if by_name.search(each.read_text())] == []
