"""Hands weights to MLIR as buffers. The stock importer goes through `tensor.tolist()`."""

from typing import Any

import torch
from torch_mlir import ir
from torch_mlir.extras import fx_importer

from mlirinspect.pytorch.internals import fake_tensor, storage_identity


class WeightHooks(fx_importer.FxImporterHooks):  # type: ignore[misc]
    def __init__(self) -> None:
        # Each entry keeps its tensor alive, so that no other can take its address.
        self._resources: dict[tuple[Any, ...], tuple[torch.Tensor, ir.Attribute]] = {}

    @property
    def beyond_stock(self) -> list[str]:
        """List the dtypes of the weights that stock cannot copy, as NumPy lacks them."""
        dtypes = {t.dtype for t, _ in self._resources.values()}
        return sorted(map(str, dtypes - fx_importer.TORCH_DTYPE_TO_NPY_TYPE.keys()))

    def resolve_literal(self, importer: Any, literal: Any, info: Any = None) -> ir.Value | None:
        # As resources, one-element tensors hang or crash passes: they stay `dense<>`.
        if not isinstance(literal, torch.Tensor) or literal.layout is not torch.strided:
            return None
        if isinstance(literal, fake_tensor.FakeTensor):
            value = self._placeholder(literal)
        elif literal.numel() > 1:
            value = self._resource(literal)
        else:
            return None
        return ir.Operation.create(
            "torch.vtensor.literal",
            results=[importer._cc.tensor_to_vtensor_type(literal)],
            attributes={"value": value},
        ).result

    def _placeholder(self, tensor: fake_tensor.FakeTensor) -> ir.Attribute:
        """Make a resource without data, for a weight that was never loaded."""
        kind = fx_importer.create_mlir_tensor_type(tensor)
        if tensor.numel() <= 1:
            # Passes need its value. Unlike zero, one can be divided by.
            one = "1.0" if tensor.is_floating_point() else "1"
            return ir.Attribute.parse(f"dense<{one if tensor.numel() else ''}> : {kind}")
        key = (
            storage_identity(tensor),
            tensor.storage_offset(),
            tensor.shape,
            tensor.stride(),
        )
        if key not in self._resources:
            text = f"dense_resource<weight{len(self._resources)}> : {kind}"
            self._resources[key] = tensor, ir.Attribute.parse(text)
        return self._resources[key][1]

    def _resource(self, tensor: torch.Tensor) -> ir.Attribute:
        """Tied weights share one resource."""
        key = (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj())
        if key not in self._resources:
            # MLIR borrows the buffer without a look at its strides.
            plain = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
            resource = ir.DenseResourceElementsAttr.get_from_buffer(
                plain.reshape(-1).view(torch.uint8).numpy(),
                f"weight{len(self._resources)}",
                fx_importer.create_mlir_tensor_type(tensor),
                alignment=tensor.element_size(),
            )
            self._resources[key] = tensor, resource
        return self._resources[key][1]
