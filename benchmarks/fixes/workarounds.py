"""How many ops of PyTorch's `op_db` `fix` gets through TOSA, and whether it can be refuted.

python -m benchmarks.fixes.workarounds [NAME...] [--chains N] [--others N] [--results FILE]
    [--again]

Each op that fails on its first sample with elements is fixed on that sample, and so are random
chains of ops, named chain0, chain1 and so on. Then `attacks.py` compiles each `workarounds.py` for
other samples and shapes, and runs it on inputs of its own. No result may be wrong.
"""

import argparse
import contextlib
import io
import json
import random
import re
import sys
import time
import warnings
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional
from torch.utils import _pytree as pytree

from benchmarks.diagnosis.buried_ops import Subject
from benchmarks.fixes.attacks import attack, results_of
from mlirinspect.api.planning.passes import make_plan
from mlirinspect.diagnose.engine import Engine
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.pytorch.export import export, quietly
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ImportOptions, LoweringOptions
from mlirinspect.records.pipeline import SOURCE_STAGE, load_pipeline
from mlirinspect.records.workaround import FixRequest
from mlirinspect.toolchain import Bindings
from mlirinspect.workarounds.fixer import find_workarounds
from mlirinspect.workarounds.trials import Trials

TARGET, TARGET_WITH_ALLOW = 100, 140
FAMILIES = {
    "random numbers": r"dropout|rand|normal|bernoulli|uniform|cauchy|^exponential|geometric"
    r"|multinomial|rrelu|fractional",
    "sizes that depend on values": r"nonzero|argwhere|unique|masked_select|bincount|repeat_inter",
    "complex operands or results": r"fft|stft|complex|polar|_real$|^imag"
    r"|^c(float|double|half)|_eig$|eigvals$",
    "linear algebra": r"linalg|cholesky|^lu|qr|svd|matrix_exp|pinverse|logdet|lowrank|_nuc$",
    "special functions": r"special|gamma|^i0|nextafter|frexp",
    "sparse tensors": r"sparse",
    "other": "",
}
# Each link takes a matrix of floats, and gives one.
LINKS = (
    *(torch.asinh, torch.sinh, torch.erfc, torch.sigmoid, torch.sin, torch.abs),
    lambda x: torch.acos(x.sin()),
    lambda x: torch.atan2(x, x.flip(0)),
    lambda x: torch.hypot(x, x.flip(1)),
    lambda x: x.roll(-1, 1),
    lambda x: x.cumprod(1),
    lambda x: x.cummax(0).values,
    lambda x: x.logcumsumexp(1),
    lambda x: x.sort(1).values,
    lambda x: x - x.median(1, keepdim=True).values,
    lambda x: x.index_add(0, torch.tensor([0, 1, 0]), x[:3]),
    lambda x: x.scatter_reduce(0, torch.zeros_like(x, dtype=torch.int64), x, "amax"),
    lambda x: x * -(x > 0).long(),
    lambda x: functional.max_pool2d(x[None], 3, 1, 1, return_indices=True)[0][0],
    lambda x: functional.adaptive_max_pool2d(x[None], 3)[0],
    lambda x: functional.interpolate(x[None, None], (4, 3), mode="bilinear", antialias=True)[0, 0],
    lambda x: torch.cond(x[0, 0] > 0, torch.cos, torch.asinh, (x.contiguous(),)),
    lambda x: x.T,
    lambda x: x * 0.5 + 1,
)


class Tensors(Subject):
    def forward(self, *tensors):
        results = pytree.tree_leaves(super().forward(*tensors))
        return [each for each in results if torch.is_tensor(each)]


class Chain(torch.nn.Module):
    def __init__(self, links):
        super().__init__()
        self.links = links

    def forward(self, x):
        for link in self.links:
            x = link(x)
        return x


def samples_of(info):
    """Yield a module and its arguments for each sample whose operands and results have elements."""
    dtypes = info.supported_dtypes("cpu")
    dtype = next(x for x in (torch.float32, torch.int64, *sorted(dtypes, key=str)) if x in dtypes)
    for sample in info.sample_inputs("cpu", dtype):
        module = Tensors(info.op, sample)
        args = tuple(each.detach() for each in module.__dict__.pop("examples"))
        with contextlib.suppress(Exception):
            results = results_of(module, args)
            has_elements = results and all(each.numel() for each in (*args, *results))
            if has_elements and (not args or args[0].dim()):
                yield module, args


def samples_of_chain(seed):
    chance = random.Random(seed)
    chain = Chain(chance.choices(LINKS, k=chance.randint(3, 5)))
    for _ in range(8):
        yield chain, (torch.randn(chance.randint(3, 9), chance.randint(3, 9)),)


def judge(name, samples, trials, others):
    torch.manual_seed(0)
    try:
        model = Model(*next(samples := samples()))
        if not trials.refusal(export(model)):
            return {"outcome": "lowers as it is"}
        fixed = find_workarounds(
            model, name, trials, FixRequest(allow=("assumptions", "interface")), Progress()
        )
        found = fixed.fix
    except Exception:
        return {"outcome": "has no export"}
    result = {"functions": [each.functions or each.replacement for each in found.workarounds]}
    if not (found.checked_on and found.workarounds):
        left = {each.op: [one.outcome[:90] for one in each.tried] for each in found.unfixed}
        return result | {"outcome": "remains", "left": left, "notes": found.notes}
    assumed = sorted({each for one in found.workarounds for each in one.assumptions})
    exec(fixed.script, script := {})
    rest = [each for each in samples if sum(x.numel() for x in each[1]) < 2**14]
    # An elementwise op may have just one sample.
    rest = rest or [(model.module, tuple(torch.stack([x, x.flip(-1), x]) for x in model.args))]
    chosen = [(model.module, model.args), *rest[:: -max(len(rest) // others, 1)][:others]]
    how = {"extreme": not assumed, "integers_are_free": bool(re.search("gcd|lcm|bitwise", name))}
    trials = trials.with_legal_ops(fixed.legal_ops)
    attacks = Counter(each for case in chosen for each in attack(script, *case, trials, **how))
    is_changed = any(each.kind == "interface" for each in found.workarounds)
    allowed = ["assumptions"] * bool(assumed) + ["interface"] * is_changed
    outcome = f"fixed with --allow {' and '.join(allowed)}" if allowed else "fixed"
    return result | {"outcome": outcome, "assumptions": assumed, "attacks": attacks}


def subjects(chains):
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        name = re.sub(r"\W", "_", f"{info.name} {info.variant_test_name}".strip())
        yield name, partial(samples_of, info)
    yield from ((f"chain{n}", partial(samples_of_chain, n)) for n in range(chains))


def is_due(name, results, options):
    if options.names:
        return any(re.fullmatch(each, name) for each in options.names)
    return name not in results or (options.again and "functions" in results[name])


def results_for(options):
    file = options.results
    results = json.loads(file.read_text()) if file and file.exists() else {}
    with Bindings() as toolchain, scratch_folder() as scratch:
        plan = make_plan(load_pipeline("tosa"), SOURCE_STAGE, LoweringOptions(), toolchain)
        with Engine(plan, toolchain, Limits(seconds=options.timeout), jobs=1) as engine:
            trials = Trials(engine, ImportOptions(), scratch, 60)
            for name, samples in subjects(options.chains):
                if is_due(name, results, options):
                    engine.renew_budget()
                    start = time.perf_counter()
                    with quietly(), contextlib.redirect_stdout(io.StringIO()):
                        results[name] = judge(name, samples, trials, options.others)
                    seconds = time.perf_counter() - start
                    print(f"{name} ({seconds:.1f} s): {json.dumps(results[name])}", flush=True)
                    if file:
                        file.write_text(json.dumps(results))
    return results


def summarise(results):
    """Print the counts, and tell whether no result was wrong."""
    print(dict(Counter(each["outcome"] for each in results.values())))
    attacks, remaining = Counter(), defaultdict(list)
    for name, result in results.items():
        for outcome, count in result.get("attacks", {}).items():
            attacks[outcome.partition(":")[0]] += count
            if ":" in outcome:
                print(f"  {name}: {outcome}")
        if result["outcome"] == "remains":
            family = next(each for each, words in FAMILIES.items() if re.search(words, name))
            remaining[family].append(name)
    print(f"attacks: {dict(attacks)}")
    for family, names in remaining.items():
        print(f"  {family} ({len(names)}): {' '.join(names)}")
    return not attacks["wrong"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these, as regular expressions")
    parser.add_argument("--chains", type=int, default=20, help="random chains of ops")
    parser.add_argument("--others", type=int, default=2, help="other samples of each")
    parser.add_argument("--timeout", type=float, default=3, help="seconds until a pass hangs")
    parser.add_argument("--results", type=Path, help="keep them here, and go on from those")
    parser.add_argument("--again", action="store_true", help="redo those that needed a fix")
    options = parser.parse_args()
    results = results_for(options)
    chains = {name: results.pop(name) for name in [*results] if re.fullmatch(r"chain\d+", name)}
    holds = [summarise(results), summarise(chains)]
    fixed = [each["outcome"] for each in results.values() if each["outcome"].startswith("fixed")]
    print(f"{fixed.count('fixed')} ops are fixed by default, and {len(fixed)} with --allow")
    is_short = fixed.count("fixed") < TARGET or len(fixed) < TARGET_WITH_ALLOW
    sys.exit(not all(holds) or (is_short and not options.names))


if __name__ == "__main__":
    main()
