"""What a release offers must stay. Add to `fixtures/public.txt`, but never take a line out."""

import inspect
import json
import pkgutil
import re
import shutil

import mlirinspect
from mlirinspect.records.options import Options
from tests.support import CASES, EXAMPLES, ROOT, cli, commands_of_the_cli

FIXTURES = ROOT / "tests" / "fixtures"
RESULTS = (
    "run",
    "records.blocker",
    "records.findings",
    "records.root_cause",
    "records.values",
    "records.failure",
    "records.origin",
    "records.upstream",
    "records.workaround",
    "compare",
    "api.bisecting",
    "api.replaying",
    "integrations.recording",
)
SWEEP_RESULTS = ("Sweep", "Result", "CheckResult", "FixResult", "RankedBlocker", "Cause", "Change")
# Their keys are data: names of ops, stages, packages and so on.
MAPS = {
    "versions",
    "op_counts",
    "other_pipelines",
    "stages",
    "files",
    "debug_commands",
    "ranges",
    "shapes",
}


def promised(kind):
    lines = (FIXTURES / "public.txt").read_text().splitlines()
    return {line.removeprefix(f"{kind} ") for line in lines if line.startswith(f"{kind} ")}


def flags():
    for name, command in commands_of_the_cli().items():
        words = (word for each in command.params for word in (*each.opts, *each.secondary_opts))
        yield from (f"{name} {word}" for word in words if word.startswith("-"))


def python_names():
    yield from (f"options {name}" for name in Options.__annotations__)
    for name in mlirinspect.__all__:
        export = getattr(mlirinspect, name)
        yield name
        if inspect.isfunction(export):
            for position, each in enumerate(inspect.signature(export).parameters.values()):
                place = "keyword" if each.kind >= each.KEYWORD_ONLY else position
                yield f"{name} {each.name} {place}"


def documented_attributes():
    table = (ROOT / "docs" / "api.md").read_text().partition("## Results")[2]
    for name, attributes in re.findall(r"^\| `?([A-Z]\w+)`? \| ([^.;|]*)", table, re.MULTILINE):
        yield from (f"{name} {each}" for each in re.findall(r"`(\w+)[`(]", attributes))


def has_attribute(name, attribute):
    homes = ("sweeps", "sweeps.results") if name in SWEEP_RESULTS else (*RESULTS, "api.doctor")
    modules = (pkgutil.resolve_name(f"mlirinspect.{home}") for home in homes)
    kind = next(getattr(module, name) for module in modules if hasattr(module, name))
    annotated = any(attribute in getattr(each, "__annotations__", ()) for each in kind.__mro__)
    assigned = re.search(rf"self\.{attribute}\b[^=\n(]* = ", inspect.getsource(kind))
    return hasattr(kind, attribute) or annotated or bool(assigned)


def json_fields():
    def paths(value, path):
        if isinstance(value, list):
            yield from (found for each in value for found in paths(each, f"{path}[]"))
        elif isinstance(value, dict):
            for key, inner in value.items():
                yield f"{path}.{key}"
                is_map = key in MAPS or (path.endswith("rewrites[]") and key in ("before", "after"))
                yield from () if is_map else paths(inner, f"{path}.{key}")

    shutil.copytree(FIXTURES / "run-format-1", "old")
    commands = {
        "lower": ("lower", "old", "-o", "new"),
        "bisect": ("bisect", "new"),
        "replay": ("replay", "new"),
        "check": ("check", EXAMPLES / "pixels.py", "--pipeline", "linalg"),
        "show-step": ("show", "new", "0"),
        "trace": ("show", "new", "0", "--trace", "aten.roll"),
        "diff-steps": ("diff", "new", "0", "torch-backend"),
        "diff-runs": ("diff", "old", "new"),
        "sweep": (
            "sweep",
            CASES / "tosa_roll.mlir",
            "--baseline",
            FIXTURES / "sweep-format-1.json",
        ),
        "doctor": ("doctor",),
    }
    for name, arguments in commands.items():
        printed = json.loads(cli(*arguments, "--json").stdout)
        # These two print all that lower does, which is listed once.
        if name == "bisect":
            printed = {"bisection": printed["bisection"]}
        elif name == "check":
            printed = {"check": printed["check"], "mismatch": printed["blockers"][0]["mismatch"]}
        yield from paths(printed, name)


def test_flags():
    assert set(flags()) == promised("flag")


def test_python_names():
    assert set(python_names()) == promised("python")


def test_attributes():
    assert set(documented_attributes()) == promised("attribute")
    assert [each for each in promised("attribute") if not has_attribute(*each.split())] == []


def test_json_fields():
    assert set(json_fields()) == promised("json")


def test_a_sweep_of_format_1_opens():
    sweep = mlirinspect.Sweep(FIXTURES / "sweep-format-1.json")
    assert sweep.counts == {"lowered": 1, "failed": 1, "error": 0, "pending": 0}
    assert sweep.blockers[0].unblocks == ("tosa_roll",)


def test_a_sweep_of_format_1_keeps_what_fix_found():
    [result] = mlirinspect.Sweep(FIXTURES / "sweep-fix-format-1.json").worked_around
    assert (result.fix.workarounds, result.fix.matches) == (("aten.asin.default",), True)
