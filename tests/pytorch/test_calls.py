import pytest
import torch

import mlirinspect
from mlirinspect.pytorch.calls import is_same

FORMS = {
    "coo": torch.Tensor.to_sparse,
    "csr": torch.Tensor.to_sparse_csr,
    "bsr": lambda x: x.to_sparse_bsr((1, 1)),
    "sparse bool": lambda x: x.bool().to_sparse(),
    "quantized": lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8),
    "float8": lambda x: x.to(torch.float8_e4m3fn),
    "uint16": lambda x: x.to(torch.uint16),
    "nan": lambda x: x / x,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_tensors_of_any_kind_can_be_compared(form):
    assert is_same(form(torch.eye(3)), form(torch.eye(3)))
    assert not is_same(form(torch.eye(3)), form(torch.eye(3).flip(0)))
    assert not is_same(form(torch.eye(3)), form(torch.ones(3, 3)))


def test_a_model_with_a_sparse_buffer_is_checked():
    model = torch.nn.Linear(4, 4)
    model.register_buffer("heads", torch.eye(3).bool().to_sparse())
    assert mlirinspect.check(model, (torch.rand(2, 4),), pipeline="linalg").check.outputs[0].matches
