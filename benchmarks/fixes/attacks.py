"""Tries to refute a `workarounds.py`, with inputs and a judge that `fix` does not share."""

import math

import torch
from torch.utils import _pytree as pytree

from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.toolchain.bindings.modules import save_bytecode
from mlirinspect.workarounds.applying import edited
from mlirinspect.workarounds.culprits import CulpritFinder
from mlirinspect.workarounds.edge_cases import InputCase
from mlirinspect.workarounds.trials import Verdict

PRECISION = {torch.float64: 1e-6, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def with_one(value):
    def change(x):
        spoilt = x.clone(memory_format=torch.contiguous_format)
        spoilt.view(-1)[torch.randint(x.numel(), ())] = value
        return spoilt

    return change


# Scaling keeps a matrix definite, and a sequence sorted.
ORDINARY = {"as given": torch.clone, "small": lambda x: x / 512, "large": lambda x: x * 37}
EXTREME = {
    "halves": lambda x: (x * 2).round() / 2,
    "1e9": lambda x: x * 2.0**30,
    "1e-12": lambda x: x * 2.0**-40,
    "one NaN": with_one(math.nan),
    "one inf": with_one(math.inf),
    "one -inf": with_one(-math.inf),
    "one zero": with_one(0),
}


def as_real(x):
    """A script passes complex tensors as pairs."""
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def changed(change, x):
    """A complex tensor is changed part by part."""
    if x.is_complex():
        return torch.view_as_complex(change(as_real(x)).contiguous())
    return change(x) if x.is_floating_point() else x


def input_sets(args, changes, integers_are_free):
    """Each change is made to all the floats, and to one of them alone."""
    floats = [n for n, x in enumerate(args) if as_real(x).is_floating_point()]
    for name, change in changes.items():
        for chosen in dict.fromkeys([tuple(floats), *((n,) for n in floats[:2])]):
            yield name, [changed(change, x) if n in chosen else x for n, x in enumerate(args)]
    for bits in (12, 30, 61) if integers_are_free and len(floats) < len(args) else ():
        wide = (torch.randint(-(2**bits), 2**bits, x.shape).to(x.dtype) for x in args)
        yield f"{bits} bits", list(wide)


def results_of(module, args):
    with torch.no_grad():
        results = module(*(each.clone() for each in args))
    return [as_real(each) for each in pytree.tree_leaves(results) if torch.is_tensor(each)]


def other_right_answers(module, args):
    """PyTorch's results in float64, and for inputs that are a few roundings away."""
    nudges = [lambda x: x.double()]
    nudges += [lambda x: x * (1 + torch.randn_like(x) * 4 * torch.finfo(x.dtype).eps)] * 4
    for nudge in nudges:
        try:
            yield results_of(module, [changed(nudge, x) for x in args])
        except Exception:
            continue


def difference(actual, expected, others):
    """Describe the first element that is farther from PyTorch's than rounding explains."""
    for n, (got, right) in enumerate(zip(actual[-len(expected) :], expected, strict=True)):
        got = torch.from_numpy(got.astype(float if right.is_floating_point() else got.dtype))
        if got.shape != right.shape:
            return f"the shape {list(got.shape)} for {list(right.shape)}"
        is_right = (got.to(right.dtype) == right) | (got.isnan() & right.isnan())
        if is_right.all():
            continue
        precision = PRECISION.get(right.dtype, 0)
        size = right.double().nan_to_num(0, 0, 0).abs()
        room = precision * (size + size.median()) + 1e-37
        for other in (each[n] for each in others() if each[n].shape == right.shape):
            moved = (other.double() - right.double()).abs().nan_to_num(math.inf, math.inf)
            same = (other == right) | (other.isnan() & right.isnan())
            room = room + 8 * moved.masked_fill(same, 0)
        is_right |= room.isinf() | bool(precision) & ((got - right.double()).abs() <= room)
        is_right |= (room > 1) & (not precision)
        if not is_right.all():
            return f"{got[~is_right][0].item()} for {right[~is_right][0].item()}"
    return ""


def attack(script, module, args, trials, *, extreme, integers_are_free=False):
    """Compile the module for these arguments through the script, and yield an outcome per input."""
    file = trials.scratch / "attacked.mlirbc"
    try:
        program = torch.export.export(module, tuple(args))
        imported = script["export_and_import"](program)
    except Exception as error:
        yield "refused" if "mlirinspect fix" in str(error) else "not imported"
        return
    save_bytecode(imported, file)
    changes = ORDINARY | EXTREME if extreme else ORDINARY
    with trials.engine.compiled(file, trials.passes, 60) as run:
        ran = []
        for name, inputs in input_sets(args, changes, integers_are_free and extreme):
            try:
                expected = results_of(module, inputs)
            except Exception:
                continue
            ended = run([to_numpy(as_real(each)) for each in inputs])
            if ended.failure and ended.failure.stage != "execution":
                yield "not lowered"
                return
            ran.append((name, inputs, expected, ended))
            if ended.failure:
                break
    for name, inputs, expected, ended in ran:
        wrong = ended.failure.brief if ended.failure else ""
        others = lambda inputs=inputs: other_right_answers(module, inputs)  # noqa: E731
        if not (wrong := wrong or difference(ended.outputs, expected, others)):
            yield "right"
            continue
        shapes = [list(each.shape) for each in args]
        untouched = untouched_culprits(script, program, inputs, trials)
        yield f"{'elsewhere' if untouched else 'wrong'}: {name} {shapes} gives {wrong} {untouched}"
        return


def untouched_culprits(script, program, inputs, trials):
    """Name the ops of the model that are miscompiled on these inputs, and that have no rewrite."""
    module = edited(script["apply"](program)).graph_module
    rewrites, script["REWRITES"] = script.get("REWRITES", {}), {}
    own = {(node.name, node.target) for node in script["apply"](program).graph.nodes}
    script["REWRITES"] = rewrites
    found = CulpritFinder(trials).alone(module, Verdict("", InputCase("", inputs)), None)
    left = (each for each in found if (each.node.name, each.node.target) in own)
    return " ".join({each.call.op for each in left} - rewrites.keys())
