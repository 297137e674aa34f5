"""How many ops of PyTorch's `op_db` that fail through TOSA get through with `fix`.

python benchmarks/workarounds.py [NAME...] [--cases DIR] [--others N] [--results FILE]

The ops are those whose usual case in `accuracy.py` fails through TOSA. Each runs alone on that
sample. For one that is fixed, its `workarounds.py` then gets other samples, which the search never
saw. Each must give PyTorch's values, or else not lower at all.
"""

import argparse
import contextlib
import io
import json
import re
import sys
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import torch
from buried_ops import Subject, usual_sample, write_cases
from torch.utils import _pytree as pytree

from mlirinspect.api.planning.passes import make_plan
from mlirinspect.diagnose.experiments import Engine
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.pytorch.export import quietly, trace
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ImportOptions, LoweringOptions
from mlirinspect.records.pipeline import SOURCE_STAGE, load_pipeline
from mlirinspect.records.workaround import Request
from mlirinspect.toolchain import Bindings
from mlirinspect.workarounds.edge_cases import InputCase
from mlirinspect.workarounds.fixer import find_workarounds
from mlirinspect.workarounds.trials import Expected, Trials, coarsest_precision

TARGET = 90
SECONDS = 300
FAMILIES = {
    "random numbers": r"dropout|rand|normal|bernoulli|uniform|cauchy|^exponential|geometric"
    r"|multinomial|rrelu|fractional",
    "sizes that depend on values": r"nonzero|argwhere|unique|masked_select|bincount|repeat_inter",
    "complex operands or results": r"fft|stft|complex|polar|_real$|^imag"
    r"|^c(float|double|half)|_eig$|eigvals$",
    "linear algebra": r"linalg|cholesky|^lu|qr|svd|matrix_exp|pinverse|logdet|lowrank|_nuc$",
    "special functions": r"special|gamma|^i0|nextafter|frexp",
    "no elements": r"^new_|space|_indices$|^eye|empty|pdist|windows|^repeat$",
    "sparse tensors": r"sparse",
    "other": "",
}


class Tensors(Subject):
    def forward(self, *tensors):
        results = pytree.tree_leaves(super().forward(*tensors))
        return [each for each in results if torch.is_tensor(each)]


def model_of(info, sample):
    subject = Tensors(info.op, sample)
    return Model(subject, tuple(subject.__dict__.pop("examples")))


def judge(name, info, trials, others):
    torch.manual_seed(0)
    try:
        usual = usual_sample(info)
        model = model_of(info, usual)
        has_results = bool(model.module(*(each.clone() for each in model.args)))
    except Exception:
        has_results = False
    fixed = has_results and find_workarounds(model, name, trials, Request(), Progress())
    if not fixed:
        return {"outcome": "has no export"}
    found = fixed.fix
    result = {"left": [each.op for each in found.unfixed]}
    result["functions"] = [each.functions or each.replacement for each in found.workarounds]
    if found.checked_on and not found.workarounds:
        return {"outcome": "needs no fix"}
    if not found.checked_on:
        return result | {"outcome": "remains", "notes": found.notes}
    script = {}
    exec(fixed.script, script)
    trials = trials.with_legal_ops(fixed.legal_ops)
    verdicts = [on_sample(info, each, script, trials) for each in spread(info, usual, others)]
    return result | {"outcome": "fixed", "others": verdicts}


def spread(info, usual, count):
    """Samples with elements, from all over the op's list."""
    dtypes = info.supported_dtypes("cpu")
    dtype = usual.input.dtype if torch.is_tensor(usual.input) else torch.float32
    samples = list(info.sample_inputs("cpu", dtype if dtype in dtypes else torch.float32))
    samples = [each for each in samples if all(x.numel() for x in model_of(info, each).args)]
    return samples[:: -max(len(samples) // count, 1)][:count] if count else []


def on_sample(info, sample, script, trials):
    model = model_of(info, sample)
    try:
        traced = trace(model)
        program = script["apply"](traced)
        module = traced.module()
        wanted = Expected.of_op(module, InputCase("it", model.args), coarsest_precision(module))
    except Exception:
        return "declined"
    verdict = trials.verdict(program, [wanted])
    if not verdict.wrong_on:
        return "declined" if verdict.problem else "right"
    script["REWRITES"], rules = {}, script.get("REWRITES")
    is_rewritten = script["apply"](traced).graph_module.code != program.graph_module.code
    script["REWRITES"] = rules
    return f"wrong: {verdict.problem}" if is_rewritten or not rules else "wrong, and not rewritten"


def failing_ops(folder, toolchain):
    if not folder.exists():
        write_cases(folder, "usual", 1)
    passes = load_pipeline("tosa").between(SOURCE_STAGE, "linalg").passes
    files = folder.glob("*.mlirbc")
    return {each.stem for each in files if toolchain.run(each, passes, Limits(seconds=5)).failure}


def results_for(names, cases, others, file):
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

    results = json.loads(file.read_text()) if file and file.exists() else {}
    with Bindings() as toolchain, scratch_folder() as scratch:
        limits = Limits(seconds=10)
        plan = make_plan(load_pipeline("tosa"), SOURCE_STAGE, LoweringOptions(), toolchain)
        engine = Engine(plan, toolchain, limits, jobs=1, budget=SECONDS)
        trials = Trials(engine, ImportOptions(), scratch, SECONDS)
        names = names or failing_ops((cases or scratch) / "usual", toolchain) - results.keys()
        for info in op_db:
            name = re.sub(r"\W", "_", f"{info.name} {info.variant_test_name}".strip())
            if name in names:
                start = time.perf_counter()
                with quietly(), contextlib.redirect_stdout(io.StringIO()):
                    results[name] = judge(name, info, trials, others)
                print(f"{name} ({time.perf_counter() - start:.1f} s): {results[name]}", flush=True)
                if file:
                    file.write_text(json.dumps(results))
    return results


def summarise(results):
    print(dict(Counter(each["outcome"] for each in results.values())))
    fixed = [each for each in results.values() if each["outcome"] == "fixed"]
    others = Counter(v.partition(":")[0] for each in fixed for v in each["others"])
    print(f"other samples: {dict(others)}")
    remaining = defaultdict(list)
    for name in (name for name, each in results.items() if each["outcome"] == "remains"):
        remaining[next(f for f, words in FAMILIES.items() if re.search(words, name))].append(name)
    for family, names in remaining.items():
        print(f"{family} ({len(names)}): {' '.join(names)}")
    return len(fixed) >= TARGET and not others["wrong"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these ops")
    parser.add_argument("--cases", type=Path, help="reuse those that accuracy.py kept here")
    parser.add_argument("--others", type=int, default=2, help="other samples of each fixed op")
    parser.add_argument(
        "--results", type=Path, help="keep them here, and go on from those that are"
    )
    options = parser.parse_args()
    sys.exit(
        not summarise(results_for(options.names, options.cases, options.others, options.results))
    )


if __name__ == "__main__":
    main()
