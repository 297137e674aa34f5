"""Makes the cases of `planted_errors.py`: ops of PyTorch's `op_db`, compiled and run once.

Each op gets one float type, in turn, and runs on its sample at three magnitudes. The model also
writes the op's first result to a cache, which is an input or a buffer, so that it has a state.
And it returns that result twice more: beside much larger values, and beside masked ones.
"""

import contextlib
import io
import pickle
import random
import re
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from benchmarks.diagnosis.buried_ops import Subject
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.pytorch.export import export
from mlirinspect.pytorch.importer import import_program
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.records.pipeline import LLVM_STAGE, SOURCE_STAGE, load_pipeline
from mlirinspect.runtime import LibraryJit
from mlirinspect.toolchain import Bindings, Form

PIPELINES = ("tosa", "linalg")
DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
MAGNITUDES = ("small", "unit", "large")
LIMITS = Limits(seconds=60)


@dataclass(frozen=True)
class Case:
    name: str
    info: Any
    dtype: torch.dtype
    caches_in_buffer: bool

    def model(self, magnitude):
        """The same each time. Powers of two scale the inputs, and round nothing."""
        torch.manual_seed(0)
        samples = self.info.sample_inputs("cpu", self.dtype)
        usual = (s for s in samples if not torch.is_tensor(s.input) or s.input.numel() > 1)
        subject = Subject(self.info.op, next(usual))
        step = 2.0 ** (7 if self.dtype is torch.float16 else 14)
        factor = step ** (MAGNITUDES.index(magnitude) - 1)
        examples = subject.__dict__.pop("examples")
        inputs = [each * factor if each.is_floating_point() else each for each in examples]
        cache = torch.ones_like(tensors_in(subject(*(each.clone() for each in inputs)))[0])
        if self.caches_in_buffer:
            return Model(Caching(subject, cache.contiguous()), (inputs,))
        return Model(Caching(subject, None), (inputs, cache.contiguous()))


class Caching(nn.Module):
    def __init__(self, subject, cache):
        super().__init__()
        self.subject = subject
        self.register_buffer("cache", cache)

    def forward(self, tensors, cache=None):
        results = tensors_in(self.subject(*tensors))
        (self.cache if cache is None else cache).copy_(results[0])
        if not results[0].is_floating_point():
            return results
        flat, is_short = results[0].reshape(-1), results[0].dtype is torch.float16
        larger, mask = (64, -3e4) if is_short else (2**14, -1e9)
        return (
            *results,
            torch.cat([flat, flat * larger]),
            torch.cat([flat, flat + mask, flat + 2 * mask]),
        )


@dataclass(frozen=True)
class Compiled:
    ir: str
    signature: Any
    origins: tuple
    results: dict
    """By pipeline and magnitude, for those that lower and return."""


def tensors_in(tree):
    return [each for each in pytree.tree_leaves(tree) if torch.is_tensor(each)]


def all_cases(turn):
    """Shuffled, so that the first N are a fair sample. Another `turn` gives ops other types."""
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

    cases = []
    for index, info in enumerate(op_db):
        dtype = DTYPES[(index + turn) % len(DTYPES)]
        name = re.sub(r"\W+", "_", f"{info.name} {info.variant_test_name} {dtype}")
        if dtype in info.supported_dtypes("cpu") and not info.has_nondeterministic_output:
            cases.append(Case(name, info, dtype, bool(index // len(DTYPES) % 2)))
    random.Random(0).shuffle(cases)
    return cases


def compiled_cases(cases, folder):
    """Each case that imports, with what it compiled to. `folder` keeps that for the next time."""
    folder.mkdir(parents=True, exist_ok=True)
    with Bindings() as toolchain:
        for case in cases:
            file = folder / f"{case.name}.pickle"
            if not file.exists():
                file.write_bytes(pickle.dumps(compile_case(case, toolchain)))
            if compiled := pickle.loads(file.read_bytes()):
                yield case, compiled


def compile_case(case, toolchain):
    with scratch_folder() as scratch, contextlib.redirect_stdout(io.StringIO()):
        file, input_sets, results = scratch / "case.mlirbc", {}, {}
        for magnitude in MAGNITUDES:
            with contextlib.suppress(Exception):
                input_sets[magnitude] = list(map(to_numpy, tensors_in(case.model(magnitude).args)))
        try:
            program = export(case.model("unit"))
            signature = program.graph_signature
            imported = import_program(program, file)
            if imported.failure:
                return None
            for pipeline in PIPELINES:
                passes = load_pipeline(pipeline).between(SOURCE_STAGE, LLVM_STAGE).passes
                with LibraryJit().compile(toolchain, file, passes, LIMITS, 60) as executable:
                    for magnitude, inputs in input_sets.items():
                        if outputs := executable(inputs).outputs:
                            results[pipeline, magnitude] = outputs
        except Exception:
            return None
        ir = toolchain.run(file, (), LIMITS, form=Form.GENERIC_WITH_WEIGHTS).ir
        return Compiled(ir, signature, imported.provenance.origins, results) if results else None
