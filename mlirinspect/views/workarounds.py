"""What `fix` found, worded once."""

import re
from collections.abc import Collection, Iterator, Sequence

from mlirinspect.ir.text import dialect_of
from mlirinspect.pytorch.failures.causes import ASSERTION, BRANCH
from mlirinspect.records.failure import Kind
from mlirinspect.records.workaround import Cost, Fix, Place, Unfixed, Workaround
from mlirinspect.run import Run
from mlirinspect.views.facts import Fact, Statement
from mlirinspect.views.floats_left import FUSING_STAGES, quantisation_of
from mlirinspect.wording import counted, joined

_SERVING = (
    "# Once it is compiled, and `call(name, *arrays)` runs one of its functions:",
    "outputs = workarounds.serve(call, *inputs)",
)
_EACH_PATH = "export_each_path"
_OUTPUT_TYPES = {
    "tosa": "tosa",
    "tosa-profile": "tosa",
    "linalg": "linalg-on-tensors",
    "stablehlo": "stablehlo",
}


def workaround_title(workaround: Workaround) -> Statement:
    label = f"workaround[{workaround.kind}]"
    return Statement(label, workaround.op, "is replaced with", workaround.replacement)


def workaround_facts(workaround: Workaround) -> list[Fact]:
    before, after = workaround.before, workaround.after
    facts = (
        Fact("because", workaround.reasons or (workaround.problem,)),
        Fact("places", (_places(workaround.count, workaround.places),)),
        Fact("functions", (", ".join(workaround.functions),), is_code=True),
        Fact("cost", (_cost(before, after),) if before and after else ()),
        Fact("quadratic", (workaround.quadratic and f"it grows with {workaround.quadratic}",)),
        Fact("values", tuple(_evidence(workaround))),
        Fact("assumes", workaround.assumptions),
        Fact(
            "unchecked", tuple(f"it no longer checks {each}" for each in workaround.dropped_checks)
        ),
        Fact("note", workaround.notes),
    )
    return [fact for fact in facts if any(fact.lines)]


def unfixed_title(unfixed: Unfixed) -> Statement:
    return Statement("not fixed", unfixed.op, "has no workaround")


def unfixed_facts(unfixed: Unfixed) -> list[Fact]:
    tried = tuple(f"{each.proposal}: {each.outcome}" for each in unfixed.tried)
    facts = (
        Fact("arguments", (unfixed.arguments,), is_code=True),
        Fact("problem", (unfixed.problem,)),
        Fact("tried", tried or ("nothing: no decomposition or rewrite suits it",)),
        *(Fact("would assume", each.assumptions) for each in unfixed.tried if each.assumptions),
    )
    return [fact for fact in facts if any(fact.lines)]


def fix_notes(fix: Fix) -> tuple[str, ...]:
    """Word what is known of the model as a whole."""
    if not fix.checked_on:
        offers = (
            f"--allow assumptions accepts a workaround for {each.op}, which assumes: {assumed}"
            for each in fix.unfixed
            for one in each.tried
            if (assumed := " ".join(one.assumptions))
        )
        return (*fix.notes, *dict.fromkeys(offers))
    return (f"The whole model gives the original's values on {joined(fix.checked_on)}.", *fix.notes)


def proof_facts(run: Run, fix: Fix) -> list[Fact]:
    """Say what was shown of the workarounds, and where that ends."""
    alone = sum(bool(each.checked_on) for each in fix.workarounds)
    which = "each workaround" if alone == len(fix.workarounds) else f"{alone} of the workarounds"
    doubts = [each for each in (*run.manifest.unproved, *fix.notes) if "fresh process" in each]
    was_rehearsed = bool(fix.script) and not run.original_file.exists()
    facts = (
        Fact("ops", (f"For {which}, the op alone gives PyTorch's values.",) * bool(alone)),
        Fact(
            "model",
            (f"Compiled, it gives the original's values on {joined(fix.checked_on)}.",)
            if fix.checked_on
            else ("It was not shown to give the original's values.",),
        ),
        Fact(
            "script",
            (*doubts[:1], "It gives the same graph in a fresh process.")[:was_rehearsed],
        ),
        Fact(
            "not covered",
            ("Other weights, pipelines and compilers, and inputs unlike those that were tried.",),
        ),
    )
    return [fact for fact in facts if fact.lines]


def script_usage(run: Run) -> str:
    """Write the Python that applies the run's `workarounds.py`."""
    lines = ["import workarounds  # It lies in the run's folder.", ""]
    if run.original_file.exists():
        return "\n".join([*lines, *_SERVING])
    dynamic = bool(run.steps) and bool(re.search(r"func\.func.*[\[,]\?", run.steps[0].ir))
    shapes = ", dynamic_shapes=shapes" * bool(dynamic or run.manifest.sizes)
    if output := _OUTPUT_TYPES.get(run.manifest.pipeline.name):
        call = f'export_and_import(model, *args{shapes}, output_type="{output}")'
        lines += [f"module = workarounds.{call}", "# Or, for only the rewritten program:"]
    if run.manifest.sizes:
        lines[2:] = lines[2:3] or [f"module = workarounds.export_and_import(model, *args{shapes})"]
        return "\n".join([*lines, *_SERVING])
    branches = run.fix and any(_EACH_PATH in each.functions for each in run.fix.workarounds)
    export = f"workarounds.{_EACH_PATH}" if branches else "torch.export.export"
    return "\n".join([*lines, f"program = workarounds.apply({export}(model, args{shapes}))"])


def can_be_fixed(run: Run) -> bool:
    """A run can be fixed if it failed, and has a PyTorch graph or torch IR to rewrite."""
    failure = run.failure
    if not failure or run.fix:
        return False
    if "torch" not in run.manifest.versions or run.manifest.recorded_by:
        return run.program_file.exists() or _starts_in_torch(run)
    if any(each.op in (BRANCH, ASSERTION) for each in run.blockers):
        return True
    return bool(run.steps) or failure.has_graph or failure.kind is not Kind.IMPORT


def _starts_in_torch(run: Run) -> bool:
    """Tell whether the run's first step is one public function of the torch dialect."""
    if not run.steps or not _are_of_torch(run.steps[0].op_counts):
        return False
    return len(re.findall(r"func\.func (?:public )?@", run.steps[0].ir)) == 1


def _are_of_torch(ops: Collection[str]) -> bool:
    return set(map(dialect_of, ops)) - {"builtin", "func", "onnx"} == {"torch"}


def fix_command(run: Run, typed: Sequence[str] | None = None) -> list[str] | None:
    """`typed` is the source with its flags. A model is not fixed from its run, which lacks it."""
    needs_sizes = run.fix and not run.manifest.sizes and _flags_for_root_causes(run)
    if not (can_be_fixed(run) or needs_sizes or _has_products_in_floats(run)):
        return None
    is_ir = "torch" not in run.manifest.versions and not run.fix
    if is_ir and typed and typed[0] == "-":
        typed = None
    # The run of a dump log keeps the IR of the pass that failed, which may be past the dialect.
    if run.manifest.recorded_by or (
        is_ir and not typed and _are_of_torch([o.op for o in run.origins])
    ):
        typed = [str(run.path)]
    if typed and "--workarounds" in typed:
        # The new script takes the place of the old one.
        place = typed.index("--workarounds")
        typed = [*typed[:place], *typed[place + 2 :]]
    return ["fix", *typed, *_flags_for_root_causes(run)] if typed else None


def _has_products_in_floats(run: Run) -> bool:
    has_graph = "torch" in run.manifest.versions or _starts_in_torch(run)
    found = quantisation_of(run) if has_graph and not run.fix else None
    return bool(found and found.float_products and found.stage in FUSING_STAGES)


def _flags_for_root_causes(run: Run) -> tuple[str, ...]:
    return next(filter(None, (each.fix_flags for each in run.findings.root_causes)), ())


def _evidence(workaround: Workaround) -> Iterator[str]:
    if workaround.checked_on:
        error = workaround.max_abs_error
        how_near = f"off by up to {error:.2g}" if error else "equal"
        yield f"{how_near}, on {joined(workaround.checked_on)}"
    if workaround.extremes:
        yield f"within tolerance on {joined(workaround.extremes)}"


def _places(count: int, places: Sequence[Place]) -> str:
    lines = list(dict.fromkeys(f"{each.file}:{each.line}" for each in places))
    others = f", also at {joined(lines[1:])}" if lines[1:] else ""
    return f"{count:,}{others}" if count > 1 else ""


def _cost(before: Cost, after: Cost) -> str:
    ops = f"{counted(after.ops, 'op')} for {before.ops}"
    if after.largest_tensor <= before.largest_tensor:
        return f"{ops}, and no larger tensor"
    sizes = f"{before.largest_tensor:,} to {after.largest_tensor:,} elements"
    return f"{ops}; the largest tensor grows from {sizes}"
