"""`fix` gets small versions of transformers' architectures through TOSA, with right values.

python -m benchmarks.fixes.architectures [--count N] [--seed N] [--whole] [MODEL_TYPE...]

The architectures are drawn from all that `AutoModel` knows. One counts if its small version can be
built, and runs in eager PyTorch on the inputs that mlirinspect makes up. The search for workarounds
ends by comparing the whole model's values. `--whole` also makes the run and tries the script.
"""

import argparse
import contextlib
import multiprocessing
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.utils._pytree import tree_leaves
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

import mlirinspect
from benchmarks.values.small_models import save_small_config
from mlirinspect.api.fixing import search_for
from mlirinspect.api.planning.plan import Plan
from mlirinspect.records.workaround import FixRequest, NoGraph

TARGET = 0.95
SECONDS = 600
AS_IT_IS, FIXED = "as it is", "fixed"


def options_for(folder):
    """Return None if the small model does not run in PyTorch."""
    for extra in ({"attention_mask": True}, {}):
        options = {"random_weights": True, "seq_len": 8, "task": "feature-extraction", **extra}
        with contextlib.suppress(Exception), torch.no_grad():
            model = Plan.of(folder, None, options).source.model
            model.module(*model.args, **model.kwargs)
            if extra:
                # transformers drops a mask of ones unread, so one of the wrong size would pass.
                model.kwargs["attention_mask"][:, -1] = 0
                model.module(*model.args, **model.kwargs)
            return options
    return None


def export_differs(fixed):
    """Some models take another path when they are exported, such as for a mask of ones."""
    args, kwargs = fixed.traced.example_inputs
    exported = tree_leaves(fixed.traced.module()(*args, **kwargs))
    eager = fixed.whole.reference.on_example().arrays.values()
    pairs = zip(filter(torch.is_tensor, exported), eager, strict=True)
    return not all(np.allclose(a.detach(), b, atol=1e-3) for a, b in pairs)


def outcome_of(folder, options, whole):
    if whole:
        run = mlirinspect.fix(folder, output=folder / "run", force=True, **options)
        fix, problem = run.fix, "; ".join(run.manifest.unproved)
    else:
        try:
            fixed = search_for(Plan.of(folder, None, options), FixRequest())
        except NoGraph as refusal:
            return "it needs --allow" if refusal.fix.unfixed else "torch.export refuses it"
        fix, problem = fixed.fix, ""
        if fixed.still_wrong and export_differs(fixed):
            return "its export differs from eager PyTorch"
    if problem or not fix.checked_on:
        ops = ", ".join(dict.fromkeys(each.op for each in fix.unfixed))
        return problem or ops or " ".join(fix.notes) or "no call is at fault alone"
    return FIXED if fix.workarounds else AS_IT_IS


def outcomes_of(name, pipelines, whole):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        for wide in (False, True):
            if save_small_config(name, folder, wide=wide) and (options := options_for(folder)):
                return [outcome_of(folder, options | {"pipeline": x}, whole) for x in pipelines]
    return None


def isolated(name, pipelines, whole):
    """A model gets a process of its own, so that none can spoil or stall the others."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(outcomes_of, (name, pipelines, whole)).get(SECONDS)
        except Exception as error:
            return [f"{type(error).__name__}: {error}"[:200]] * len(pipelines)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pipeline", action="append")
    parser.add_argument("--whole", action="store_true")
    asked = parser.parse_args()
    pipelines = asked.pipeline or ["tosa", "tosa-profile"]
    known = sorted(MODEL_MAPPING_NAMES)
    names = asked.names or random.Random(asked.seed).sample(known, len(known))
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    # The first export loads much, which the children then have.
    torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),)).run_decompositions()

    causes = {each: defaultdict(list) for each in pipelines}
    tally = Counter()
    for name in names:
        if tally["tried"] == asked.count:
            break
        outcomes = isolated(name, pipelines, asked.whole)
        tally["tried" if outcomes else "with no small version"] += 1
        for pipeline, outcome in zip(pipelines, outcomes or (), strict=False):
            causes[pipeline][outcome].append(name)
        print(f"{name}: {' | '.join(outcomes or ['no small version'])}", flush=True)

    print(dict(tally))
    shares = []
    for pipeline, by_cause in causes.items():
        plain, fixed = (len(by_cause.pop(each, ())) for each in (AS_IT_IS, FIXED))
        shares.append((plain + fixed) / tally["tried"])
        print(f"{pipeline}: {shares[-1]:.0%} (target {TARGET:.0%}), {plain} of them without `fix`")
        for cause, failing in by_cause.items():
            print(f"  {', '.join(failing)}: {cause}")
    return int(min(shares) < TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
