"""Gets the convolutions and matrix products of a quantised model computed in integers.

PT2E writes each as a product of floats between `dequantize` and `quantize`, and torch-mlir leaves
it so. The way to integers has two steps. `products.py` takes the scales out of the product, which
leaves ordinary PyTorch. `fusing.py` then spells its operands as torch-mlir's fusion wants them.

`workarounds.py` gets a copy of these functions, so they use nothing but torch and the rewrites.
"""

from mlirinspect.workarounds.quantised.fusing import (
    FUSING_PASS,
    has_fused_products,
    spelled_for_fusion,
)
from mlirinspect.workarounds.quantised.products import integer_products

__all__ = ["FUSING_PASS", "has_fused_products", "integer_products", "spelled_for_fusion"]
