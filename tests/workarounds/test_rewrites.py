"""Each rewrite is held to its op in eager PyTorch. test_exactness.py does so as compiled."""

import ast
import inspect
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch import fx

from mlirinspect.workarounds import applying, rewrites, transforms
from mlirinspect.workarounds.rewrites import rewrites_for
from mlirinspect.workarounds.rewrites.common import Rule, map_tensors, name_of
from mlirinspect.workarounds.rewrites.convolutions import convolution_by_group
from mlirinspect.workarounds.rewrites.registry import ALL_REWRITES
from tests.workarounds.calls import CALLS
from tests.workarounds.operands import KINDS, Draw
from tests.workarounds.quantised import calls  # noqa: F401

aten = torch.ops.aten
PRECISION = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
OPEN_TIES = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode"}
# The rewrites for any op are tried on a few, which between them suit each.
EVERY_OP = {
    "decomposed_by_pytorch": [aten.roll.default, aten.diag_embed.default],
    "primitive_as_aten": [torch.ops.prims.acos.default],
    "custom_op_inlined": [torch.ops.test_calls.swish.default],
    "without_empty_operands": [aten.scatter_add.default, aten.mm.default, aten.addmm.default],
    "on_one_element_vectors": [aten.mul.Tensor],
}
USUAL_OPS = [aten.maximum.default, aten.mul.Tensor, aten.rsub.Scalar, aten.cummax.default]


def ops_of(rewrite):
    if rewrite.ops:
        return [op for op in CALLS if rewrite in rewrites_for(str(op))]
    return EVERY_OP.get(rewrite.name, USUAL_OPS)


def outcome(rewrite, op, seed):
    """Whether the rewrite took the call. It fails the test if it is wrong."""
    dtypes, arguments = CALLS[op][seed % len(CALLS[op])]
    draw = Draw(seed, dtypes, ("ordinary",) if rewrite.assumes else KINDS)
    args = list(arguments(draw, op))
    kwargs = args.pop() if isinstance(args[-1], dict) else {}
    try:
        expected = op(*args, **kwargs)
    except (RuntimeError, IndexError, AssertionError):
        return False
    try:
        first = {"": [], "op": [op], "node": [fx.Graph().call_function(op, tuple(args), kwargs)]}[
            rewrite.rule.takes
        ]
        actual = rewrite.rule.function(*first, *args, **kwargs)
    except NotImplementedError:
        return False
    if "empty" in name_of(op):
        expected.zero_()
    pairs = list(zip(*map(listed, (actual, expected, in_float64(op, args, kwargs))), strict=False))
    if name_of(op) in OPEN_TIES and len(pairs) == 2 and not kwargs.get("stable"):
        assert_index_picks_its_value(args[0], draw.dim, *actual)
        del pairs[1]
    is_narrowed = rewrite.rank is rewrites.Rank.NARROWING
    for got, right, best in (each for each in pairs if each[0] is not None):
        call = f"{op} on {draw.kind} values of {draw.dtype}, with the seed {seed}"
        assert_same(got, right, best, torch.float32 if is_narrowed else right.dtype, op, call)
    return True


def listed(results):
    return results if isinstance(results, tuple | list) else [results]


def in_float64(op, args, kwargs):
    try:
        return op(
            *map_tensors(lambda x: x.double() if x.is_floating_point() else x, args), **kwargs
        )
    except (RuntimeError, AssertionError):
        return op(*args, **kwargs)


def assert_index_picks_its_value(x, dim, values, index):
    index = index if index.dim() == x.dim() else index.unsqueeze(dim)
    torch.testing.assert_close(x.gather(dim, index).view(values.shape), values, equal_nan=True)
    assert index.sort(dim).values.diff(dim=dim).all()


def assert_same(got, right, best, dtype, op, call):
    """An element may be as PyTorch gives it, or as it does in float64, or between the two."""
    assert (got.shape, got.dtype) == (right.shape, right.dtype), call
    is_right = (got == right) | (got == best.to(got.dtype))
    if right.is_floating_point():
        got, right, best = got.double(), right.double(), best.double()
        size = right.nan_to_num(0, 0, 0).abs()
        # A sum can cancel, so its error goes with its terms.
        size = size if torch.Tag.pointwise in op.tags or not size.numel() else size.max()
        size = size + ("gamma" in name_of(op)) / 10  # They have roots where nothing is small.
        noise = 4 * (right - best).nan_to_num(0, 0, 0).abs() + torch.finfo(dtype).tiny
        is_right |= (got - right).abs() <= PRECISION[dtype] * size + noise
        is_right |= got.isnan() & (right.isnan() | best.isnan())
        # What an overflow gives depends on the order of the terms.
        is_right |= ~got.isfinite() & ~right.isfinite() & best.isfinite()
    assert is_right.all(), f"{call}: {got[~is_right][:4]} for {right[~is_right][:4]}"


@pytest.mark.parametrize("rewrite", ALL_REWRITES, ids=lambda each: each.name)
def test_a_rewrite_gives_its_ops_result_or_declines(rewrite):
    ops = ops_of(rewrite)
    assert ops, "add a way to call its op to calls.py"
    seeds = range(120 // len(ops) + 20)
    assert sum(outcome(rewrite, op, seed) for op in ops for seed in seeds) >= 5


@pytest.mark.parametrize(
    "rewrite", [each for each in ALL_REWRITES if each.ops], ids=lambda x: x.name
)
def test_a_rewrite_takes_the_arguments_of_every_overload(rewrite):
    libraries = aten, torch.ops.prims, torch.ops.quantized_decomposed
    names = {each.partition(".")[0] for each in rewrite.ops}
    packets = [getattr(lib, name) for lib in libraries for name in names if hasattr(lib, name)]
    for op in (getattr(packet, each) for packet in packets for each in packet.overloads()):
        arguments = op._schema.arguments
        takes_tensors = any("Tensor" in str(each.type) for each in arguments)
        if rewrite in rewrites_for(str(op)) and takes_tensors and not op._schema.is_mutable:
            args = [each for each in arguments if not each.kwarg_only]
            kwargs = {each.name: each for each in arguments if each.kwarg_only}
            signature = inspect.signature(rewrite.rule.function)
            signature.bind(*[op] * bool(rewrite.rule.takes), *args, **kwargs)


def test_a_convolution_is_rewritten_without_fixing_a_dynamic_batch():
    model, x = torch.nn.Conv2d(4, 4, 2, groups=2), torch.randn(2, 4, 3, 3)
    program = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    [node] = program.run_decompositions().graph.output_node().all_input_nodes
    traced = applying.trace_rewrite(node, Rule(convolution_by_group))
    later = torch.randn(17, 4, 3, 3)
    torch.testing.assert_close(*traced(later, model.weight, model.bias), model(later))


def test_no_two_files_that_the_script_copies_from_define_the_same_name():
    files = [x for each in (rewrites, transforms) for x in Path(each.__file__).parent.rglob("*.py")]
    files = [
        applying.__file__,
        *(each for each in files if each.stem not in ("__init__", "registry")),
    ]
    bodies = (node for file in files for node in ast.parse(Path(file).read_text()).body)
    names = Counter(
        node.name if hasattr(node, "name") else ast.unparse(node.targets[0])
        for node in bodies
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign)
    )
    assert [name for name, count in names.items() if count > 1] == []
