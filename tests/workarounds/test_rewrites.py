"""In eager PyTorch. benchmarks/rewrites.py does the same for all of op_db."""

import ast
import math
from collections import Counter
from pathlib import Path

import pytest
import torch

from mlirinspect.workarounds import applying, rewrites, transforms
from mlirinspect.workarounds.rewrites import rewrites_for

aten = torch.ops.aten
torch.manual_seed(0)
SPECIAL = torch.tensor([-math.inf, -30, -1, -0.999, -1e-7, 0, 1e-7, 0.5, 1, 2.5, 30, math.nan])
TIED = torch.tensor([[2, math.nan, -1, 2, math.inf, -1, math.nan], [0, 0, 3, -math.inf, 3, 1, 0]])
REPEATED, IMAGE = torch.tensor([3, 0, 3, -1, -4]), torch.randn(1, 2, 5, 7)
UNARY = "asin acos sinh cosh asinh acosh atanh expm1 log1p erfc erfinv lgamma digamma special_i1e"
CALLS = [
    *((getattr(aten, name).default, (SPECIAL,), {}) for name in UNARY.split()),
    (aten.atan2.default, (SPECIAL[:, None], SPECIAL), {}),
    (aten.sort.stable, (TIED,), {"stable": True}),
    (aten.sort.stable, (TIED,), {"stable": True, "descending": True}),
    (aten.sort.stable, (torch.randint(3, (9, 2)),), {"stable": True, "dim": 0}),
    (aten.cummax.default, (TIED, 1), {}),
    (aten.index_put.default, (torch.randn(4, 2), [REPEATED], torch.randn(5, 2), True), {}),
    (aten.scatter_reduce.two, (torch.randn(4), 0, REPEATED % 4, torch.randn(5), "mean"), {}),
    (aten.adaptive_max_pool2d.default, (IMAGE, [3, 2]), {}),
    (aten.avg_pool2d.default, (IMAGE, [3, 2], [2, 2], [1, 1], True, False), {}),
    (aten.linalg_qr.default, (torch.randn(2, 4, 3),), {}),
]


@pytest.mark.parametrize(("op", "args", "kwargs"), CALLS, ids=[str(op) for op, _, _ in CALLS])
def test_each_rewrite_of_a_call_gives_pytorchs_values_or_declines(op, args, kwargs):
    results = []
    for function, takes, _ in (each.rule for each in rewrites_for(str(op)) if each.ops):
        first = [op] * (takes == "op")
        try:
            results.append(function(*first, *args, **kwargs))
        except NotImplementedError:
            continue
    assert results
    for result in results:
        torch.testing.assert_close(
            result, op(*args, **kwargs), equal_nan=True, rtol=1e-4, atol=1e-5
        )


def test_no_two_files_that_the_script_copies_from_define_the_same_name():
    files = [*Path(rewrites.__file__).parent.glob("*.py"), applying.__file__, transforms.__file__]
    bodies = (node for file in files for node in ast.parse(Path(file).read_text()).body)
    names = Counter(
        node.name if hasattr(node, "name") else ast.unparse(node.targets[0])
        for node in bodies
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign)
    )
    assert [name for name, count in names.items() if count > 1] == []
