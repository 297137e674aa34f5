"""Makes the cases of the accuracy benchmark: each op of PyTorch's `op_db` among innocent ones.

The op under test has one line of Python to itself, so the culprit of any failure is known.
"""

import contextlib
import io
import random
import re
import warnings

import torch
from torch import nn
from torch.utils import _pytree as pytree

from mlirinspect.pytorch.export import export
from mlirinspect.pytorch.importer import import_program
from mlirinspect.pytorch.model import Model

DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64),
}


class Subject(nn.Module):
    def __init__(self, op, sample):
        super().__init__()
        self.call = op
        leaves, self.structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self.examples = [leaf for leaf in leaves if torch.is_tensor(leaf)]
        self.leaves = [... if torch.is_tensor(leaf) else leaf for leaf in leaves]
        self.is_tensor = [torch.is_tensor(leaf) for leaf in leaves]

    def forward(self, *tensors):
        tensors = iter(tensors)
        pairs = zip(self.leaves, self.is_tensor, strict=True)
        leaves = [next(tensors) if is_tensor else leaf for leaf, is_tensor in pairs]
        first, args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return self.call(first, *args, **kwargs)


class Buried(nn.Module):
    """Innocent ops feed the subject, take its results, and run before and after it."""

    def __init__(self, subject):
        super().__init__()
        self.before = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.LayerNorm(6))
        self.subject = subject
        self.after = nn.Sequential(nn.GELU(), nn.Linear(6, 3), nn.Softmax(-1))

    def forward(self, features, *tensors):
        hidden = self.before(features)
        results = self.subject(*(torch.tanh(t) * 2.0 if is_plain(t) else t for t in tensors))
        results = [each for each in pytree.tree_leaves(results) if torch.is_tensor(each)]
        results = [torch.sigmoid(each) + 1.0 if is_plain(each) else each for each in results]
        return (*results, self.after(hidden))


def is_plain(tensor):
    """Only on these are the innocent ops sure to lower."""
    return (
        tensor.dtype == torch.float32 and tensor.layout == torch.strided and 0 not in tensor.shape
    )


def write_cases(folder, kind, every, *, alone=False):
    """Write NAME.mlirbc for each op that imports, and return how many ops were tried."""
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

    folder.mkdir(parents=True)
    for info in op_db[::every]:
        name = re.sub(r"\W", "_", f"{info.name} {info.variant_test_name}".strip())
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            torch.manual_seed(0)
            sample = any_sample(info, name) if kind == "any" else usual_sample(info)
            model = buried(Subject(info.op, sample), dynamic=kind == "dynamic", alone=alone)
            import_program(export(model), folder / f"{name}.mlirbc")
    return len(op_db[::every])


def usual_sample(info):
    """The first that has elements and dimensions, in float32 if the op takes that."""
    dtypes = info.supported_dtypes("cpu")
    dtype = next(
        each for each in (torch.float32, torch.int64, *sorted(dtypes, key=str)) if each in dtypes
    )
    samples = list(info.sample_inputs("cpu", dtype))
    usual = (
        s for s in samples if not torch.is_tensor(s.input) or (s.input.dim() and s.input.numel())
    )
    return next(usual, samples[0])


def any_sample(info, seed):
    """Of any dtype that the op takes, be it a scalar or empty."""
    chance = random.Random(seed)
    dtype = chance.choice(sorted(info.supported_dtypes("cpu") & DTYPES, key=str))
    return chance.choice(list(info.sample_inputs("cpu", dtype)))


def buried(subject, *, dynamic, alone=False):
    examples = subject.__dict__.pop("examples")
    axes = tuple(dict.fromkeys(range(each.dim()), torch.export.Dim.AUTO) for each in examples)
    shapes = (None, axes) if dynamic and examples else None
    if alone:
        return Model(subject.eval(), tuple(examples), dynamic_shapes=shapes and shapes[1:])
    return Model(Buried(subject).eval(), (torch.randn(4, 6), *examples), dynamic_shapes=shapes)
