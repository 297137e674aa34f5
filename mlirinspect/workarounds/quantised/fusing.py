"""Spells products of whole numbers so that torch-mlir computes them in integers.

Its `torch-fuse-quantized-ops` knows only PyTorch's quantised tensors, and not the ops that PT2E
writes. PyTorch cannot trace those tensors, so this is the last change before the import.
"""

from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.fx.passes.shape_prop import TensorMetadata

from mlirinspect.workarounds.applying import edited
from mlirinspect.workarounds.quantised.products import (
    PLAIN_PRODUCTS,
    sums_fit_int32,
    take_scales_out_of,
)
from mlirinspect.workarounds.rewrites.common import name_of

FUSING_PASS = "torch-fuse-quantized-ops"


def has_fused_products(spelled: ExportedProgram) -> bool:
    maker = torch.ops.aten._make_per_tensor_quantized_tensor.default
    return bool(spelled.graph.find_nodes(op="call_function", target=maker))


def spelled_for_fusion(program: ExportedProgram) -> ExportedProgram:
    return edited(program, _spell_products)


def _products_in(graph: fx.Graph) -> list[fx.Node]:
    return [each for each in graph.nodes if name_of(each.target) in PLAIN_PRODUCTS]


def _spell_products(module: fx.GraphModule) -> None:
    for node in _products_in(module.graph):
        # A rewrite may have come between a product and its operands, as one by group does.
        if not _is_of_whole_numbers(node):
            take_scales_out_of(node)
    for node in filter(_is_of_whole_numbers, _products_in(module.graph)):
        _spell(node)
    module.graph.eliminate_dead_code()


def _is_of_whole_numbers(product: fx.Node) -> bool:
    has_bias = any(product.args[2:3])
    return (
        sums_fit_int32(product)
        and not has_bias
        and all(
            str(each.target) == "quantized_decomposed.dequantize_per_tensor.default"
            and each.args[1] == 1
            and each.args[-1] == torch.int8
            for each in product.args[:2]
        )
    )


def _spell(product: fx.Node) -> None:
    aten, graph = torch.ops.aten, product.graph

    def call(op: Any, *args: Any, value: Any = None) -> fx.Node:
        node = graph.call_function(op, args)
        value = op(*fx.map_arg(args, lambda each: each.meta["val"])) if value is None else value
        node.meta = {**product.meta, "val": value, "tensor_meta": None}
        return node

    # `bmm` is not fused, and a `matmul` of three dimensions becomes one.
    is_batched = name_of(product.target) == "bmm"
    operands = []
    with graph.inserting_before(product):
        for each in product.args[:2]:
            levels, scale, zero = each.args[:3]
            levels = call(aten.unsqueeze.default, levels, 0) if is_batched else levels
            value = levels.meta["val"]
            made = call(
                aten._make_per_tensor_quantized_tensor.default, levels, scale, zero, value=value
            )
            # The importer takes the type from here.
            made.meta["tensor_meta"] = TensorMetadata(
                value.shape, torch.qint8, False, value.stride(), None, False, {}
            )
            operands.append(call(aten.dequantize.self, made, value=value.float()))
        if is_batched:
            result = call(aten.matmul.default, *operands)
            product.target, product.args = aten.squeeze.dim, (result, 0)
        else:
            product.args = (*operands, *product.args[2:])
