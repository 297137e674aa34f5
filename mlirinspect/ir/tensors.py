"""The one look inside types that shrinking needs: the shape and element type of a tensor."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

Shape = tuple[int | None, ...]
"""In a shape, None stands for a dynamic size."""

_ELEMENT = r"(complex<\w+>|!?[a-zA-Z][\w.]*)"
_TENSOR = re.compile(
    rf"(!torch\.v?tensor)<\[([\d?,]*)\],{_ELEMENT}>"
    rf"|(?<![\w.])(tensor|memref)<((?:[\d?]+x)*){_ELEMENT}>"
)
_DATA = ("!torch.vtensor", "!torch.tensor", "tensor<", "memref<", "vector<")


@dataclass(frozen=True)
class TensorType:
    container: str
    shape: Shape
    element: str

    @property
    def is_torch(self) -> bool:
        return self.container.startswith("!")

    @property
    def sizes(self) -> str:
        return f"[{','.join('?' if size is None else str(size) for size in self.shape)}]"

    def with_shape(self, shape: Shape) -> "TensorType":
        return replace(self, shape=shape)

    def __str__(self) -> str:
        if self.is_torch:
            return f"{self.container}<{self.sizes},{self.element}>"
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"{self.container}<{sizes}{self.element}>"


def is_tensor(type_: str) -> bool:
    """Unranked tensors and those with a layout count too, though `tensor_type` skips them."""
    return type_.startswith(_DATA)


def tensor_type(type_: str) -> TensorType | None:
    match = _TENSOR.fullmatch(type_)
    return _from_match(match) if match else None


def map_tensor_types(text: str, edit: Callable[[TensorType], object]) -> str:
    return _TENSOR.sub(lambda match: str(edit(_from_match(match))), text)


def _from_match(match: re.Match[str]) -> TensorType:
    container, sizes, element = match.groups()[:3] if match[1] else match.groups()[3:]
    shape = tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", sizes))
    return TensorType(container, shape, element)
