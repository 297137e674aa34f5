import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlirinspect.ir.weights import elide_weights


@pytest.mark.parametrize(
    "text",
    [
        "dense<1.5> : tensor<8xf32>",
        "dense<[1, 0, 2]> : tensor<3xi64>",
        "dense<[true, false]> : tensor<2xi1>",
        "dense_resource<weight0> : tensor<8xf32>",
        "memref.global @a : memref<2xindex> = dense<[4, 7]>",
    ],
)
def test_what_is_no_weight_stays(text):
    assert elide_weights(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "dense<[[77.0], [2.0]]> : tensor<2x1xf16>",
        "dense<[77, -3]> : tensor<2xi8>",
        "dense<[(77.0,1.0), (0.0,2.0)]> : tensor<2xcomplex<f32>>",
        "memref.global @a : memref<2xf32> = dense<[77.0, 2.0]> {alignment = 64}",
        'dense<"0x77000000"> : tensor<4x!quant.uniform<i8:f32, 0.25>>',
        'see current operation: "tosa.const"() <{values = dense<"0x7700',
    ],
)
def test_a_weight_goes_from_text_and_from_json(text):
    assert "77" not in re.sub(r"elided_\w+", "", elide_weights(text))
    assert "dense<" not in elide_weights(text)
    assert "dense<" not in json.loads(elide_weights(json.dumps([text, "next"])))[0]


@given(*[st.lists(st.floats(width=32, allow_nan=False), min_size=3, max_size=3)] * 2)
def test_elided_weights_differ_just_if_their_values_do(first, second):
    one, other = (elide_weights(f"dense<{each}> : tensor<3xf32>") for each in (first, second))
    assert one.endswith("> : tensor<3xf32>")
    assert (one == other) == (str(first) == str(second))
