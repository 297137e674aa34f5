"""How often `check` says "matched" of wrong values, and how often it rejects right ones.

python -m benchmarks.values.planted_errors [--first N] [--turn N] [--cache FOLDER]

Whether a compiled result is right is decided without the tolerances of `check`: the model is run
in float64, and the result may be 8 times as far from that as eager PyTorch is, or as one step in
the last place of its largest value. Errors are planted in the results that are right and match.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from torch.utils import _pytree as pytree

from benchmarks.values.compiled_ops import MAGNITUDES, all_cases, compiled_cases
from mlirinspect import InputError
from mlirinspect.diagnose.numerics.judge import Judge
from mlirinspect.ir.generic import parse_generic
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.reference.eager import EagerReference
from mlirinspect.reference.program import Program
from mlirinspect.runtime import Execution

PLANTED = {"bfloat16": 0.25, "float16": 0.03, "float32": 1e-3, "float64": 1e-7}
"""The relative size of a planted error."""
SLACK = 8
MOST_FALSE_ALARMS = 0.005


def criterion_of(model, compiled):
    """The criterion that `check` holds the model's example to."""
    program = Program(parse_generic(compiled.ir))
    judge = Judge(EagerReference(model, compiled.signature), CheckRequest(example_only=True))
    judge.require_comparable(program, compiled.origins)
    if program.random_sources:
        raise InputError("it is random")
    return judge.verdict(program, compiled.origins, lambda _: Execution(), "none").criterion


def in_float64(model, signature):
    """The outputs, or None if the op does not take float64."""
    args = pytree.tree_map(lambda t: t.double() if t.is_floating_point() else t, model.args)
    wide = replace(model, module=model.module.double(), args=args)
    try:
        return list(EagerReference(wide, signature).on_example().arrays.values())
    except InputError:
        return None


def rounding_of(eager, exact):
    """How far a right result may be from `exact`, in its worst element."""
    if eager.dtype.name not in PLANTED or eager.shape != exact.shape:
        return 0.0
    own, exact = eager.astype(float), exact.astype(float)
    finite = np.isfinite(own) & np.isfinite(exact)
    step = float(ml_dtypes.finfo(eager.dtype).eps) * np.abs(exact[finite]).max(initial=0)
    return SLACK * max(step, np.abs(own - exact)[finite].max(initial=0))


def is_right(actual, eager, exact):
    if (actual.shape, actual.dtype) != (eager.shape, eager.dtype):
        return False
    if eager.dtype.name not in PLANTED or eager.shape != exact.shape:
        return np.array_equal(actual, eager, equal_nan=eager.dtype.kind == "c")
    got, own = actual.astype(float), eager.astype(float)
    near = np.abs(got - exact.astype(float)) <= rounding_of(eager, exact)
    return bool((near & np.isfinite(own) | (got == own) | np.isnan(got) & np.isnan(own)).all())


def plants(results, chance):
    """Each kind of error, with the result that holds it. Result 0 is a cache that held ones."""
    state = results[0].astype(complex)
    if (np.abs(state - 1) > PLANTED.get(results[0].dtype.name, 0) * np.abs(state)).any():
        yield "state", 0, np.ones_like(results[0])
    size, values = PLANTED.get(results[1].dtype.name), results[1].astype(complex).real
    nonzero = np.flatnonzero(np.isfinite(values) & (values != 0))
    if size and nonzero.size:
        yield "scale", 1, np.asarray(values * (1 + size)).astype(results[1].dtype)
        place, wrong = chance.choice(nonzero), values.copy()
        typical = np.median(np.abs(values.flat[nonzero]))
        wrong.flat[place] += size * max(typical, abs(values.flat[place]))
        yield "element", 1, wrong.astype(results[1].dtype)
        for kind, index in (("mixed scale", -2), ("masked", -1)):
            beside = results[index].copy()
            beside[place] = wrong.flat[place]
            yield kind, len(results) + index, beside


def stands_out(wrong, right, eager, exact):
    """A change is no error if it is within twice the rounding of the op itself."""
    change = np.nan_to_num(np.abs(wrong.astype(complex) - right.astype(complex))).max(initial=0)
    return change > rounding_of(eager, exact) / SLACK * 2 and not np.array_equal(wrong, right)


def judge(case, compiled, magnitude, tally):
    runs = {name: each for (name, at), each in compiled.results.items() if at == magnitude}
    try:
        criterion = runs and criterion_of(case.model(magnitude), compiled)
    except InputError:
        tally["refused"] += len(runs)
        return
    if not criterion:
        return
    eager = list(criterion.outputs.values())
    exact = in_float64(case.model(magnitude), compiled.signature) or eager

    def matches(results):
        return not criterion.judge(results).wrong

    for pipeline, results in runs.items():
        results = criterion.with_signs(results)
        where = f"{case.name} {magnitude} {pipeline}"
        right, matched = all(map(is_right, results, eager, exact)), matches(results)
        tally["right" if right else "off", matched] += 1
        if right != matched or not right:
            worst = min(criterion.judge(results).comparisons, key=lambda each: each.matches)
            verdict = "FALSE ALARM" if right else "off, but matched" if matched else "wrong"
            print(f"{verdict}: {where}: {worst.summary} (atol {worst.atol:g})")
        for kind, index, wrong in (
            plants(results, random.Random(where)) if right and matched else ()
        ):
            own = min(index, 1)
            if not stands_out(wrong, results[index], eager[own], exact[own]):
                tally["too small"] += 1
                continue
            missed = matches([*results[:index], wrong, *results[index + 1 :]])
            for group in ("all", kind, magnitude, str(case.dtype)):
                tally[group, "planted"] += 1
                tally[group, "missed"] += missed
            if missed:
                print(f"MISSED: {where}: {kind}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--first", type=int, help="take only this many ops")
    parser.add_argument("--turn", type=int, default=0, help="0 to 3: which type each op gets")
    parser.add_argument("--cache", type=Path, help="keep what was compiled here")
    options, tally = parser.parse_args(), Counter()
    np.seterr(all="ignore")
    with tempfile.TemporaryDirectory() as scratch:
        cases = all_cases(options.turn)[: options.first]
        for case, compiled in compiled_cases(cases, options.cache or Path(scratch)):
            tally["ops"] += 1
            for magnitude in MAGNITUDES:
                judge(case, compiled, magnitude, tally)
    right = tally["right", True] + (alarms := tally["right", False])
    print(f"{tally['ops']} of {len(cases)} ops compile and run; {tally['refused']} runs refused")
    print(f"false alarms: {alarms} of {right} right runs ({alarms / right:.2%})")
    print(f"other runs: {tally['off', False]} rejected, {tally['off', True]} within tolerance")
    dtypes = (str(getattr(torch, name)) for name in PLANTED)
    for group in (
        "all",
        "scale",
        "element",
        "state",
        "mixed scale",
        "masked",
        *MAGNITUDES,
        *dtypes,
    ):
        print(f"{group}: {tally[group, 'missed']} missed of {tally[group, 'planted']} planted")
    print(f"{tally['too small']} changes were within the op's own rounding, and are not counted")
    sys.exit(int(tally["all", "missed"] > 0 or alarms > MOST_FALSE_ALARMS * right))


if __name__ == "__main__":
    main()
