import ml_dtypes
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mlirinspect.ir.weights.made_up import made_up
from mlirinspect.ir.weights.masking import Mask, masked_message, without_tensors
from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.repro.inline_inputs import input_lines, inputs_in
from mlirinspect.repro.python_text import tensor_text

SHAPES = arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
NUMBERS = ["f2", "f4", "f8", "i1", "u1", "i2", "i4", "i8", "u8"]
REAL = st.one_of(
    arrays.arrays(st.sampled_from(NUMBERS), SHAPES),
    arrays.arrays("f2", SHAPES).map(lambda each: each.astype(ml_dtypes.bfloat16)),
)
ANY = REAL | arrays.arrays(st.sampled_from(["?", "c8", "c16"]), SHAPES)


def as_floats(array):
    return array.astype(complex if array.dtype.kind == "c" else float)


@given(ANY, st.booleans())
def test_a_made_up_array_has_the_type_of_the_real_one(real, as_indices):
    other = made_up(real, as_indices=as_indices)
    assert (other.shape, other.dtype) == (real.shape, real.dtype)


@given(REAL, st.integers(0, 9))
def test_made_up_values_are_of_the_same_kinds_but_other(real, seed):
    values, others = (as_floats(each).reshape(-1) for each in (real, made_up(real, seed)))
    for kind in (np.isnan, np.isinf, lambda x: x == 0, lambda x: x < 0):
        assert kind(values).sum() == kind(others).sum()
    is_telling = (np.abs(values) >= 32) & (np.abs(values) < 127)
    assert not np.isin(values[is_telling], others).any()


@given(ANY)
def test_an_input_is_read_back_from_a_repro_and_from_its_script(tmp_path_factory, array):
    (file := tmp_path_factory.getbasetemp() / "repro.mlir").write_text(input_lines({"arg0": array}))
    for read in (inputs_in(file)["arg0"], to_numpy(eval(tensor_text(array), {"torch": torch}))):
        assert (read.shape, read.dtype) == (array.shape, array.dtype)
        np.testing.assert_array_equal(as_floats(read), as_floats(array))


def test_only_what_the_twin_lacks_is_hidden():
    text = """%c{0}_i32 = arith.constant {0} : i32 loc(#loc{0})
        %0 = tosa.clamp %x {{max_val = {1} : f32, min_val = 2.5 : f32}} : tensor<77xf32>
        %1 = arith.constant dense<{1}> : vector<4xf32>
        %2 = tosa.const dense<[{0}, 3]> : tensor<2xi32>
        %3 = arith.addi %c{0}_i32, %c{0}_i32 : i32"""
    masked = Mask().snapshot(text.format(77, "0x4B3C614E"), text.format(64, "1.5e+07"))
    expected = text.format(99, "9.900000e+01").replace("%c99_i32", "%weight_0")
    expected = expected.replace("dense<[99, 3]>", "dense_resource<elided_0>")
    assert masked == expected.replace("#loc99", "#loc77")


def test_a_name_that_only_the_numbering_changed_stays():
    real = "%c0_7 = arith.constant 0 : index\n%a = tosa.const dense<2.5> : tensor<f32>"
    assert "%c0_7" in Mask().snapshot(real, real.replace("_7", "_8").replace("2.5", "3.5"))


def test_messages_lose_their_values():
    said = masked_message("index 77 is past 12 in tensor<12xf32>", "index 64 is past 12")
    assert said == "index %weight is past 12 in tensor<12xf32>"
    said = without_tensors(f"bad {torch.tensor([[7.5e-9, np.inf], [-7, 7]]).double()!r} dense<7>")
    assert "7" not in said and "float64" in said
    assert without_tensors("use torch.tensor(example)") == "use torch.tensor(example)"
