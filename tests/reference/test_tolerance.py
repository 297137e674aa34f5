import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as strategies

from mlirinspect.ir.arrays import MissingData, bfloat16, read_literal
from mlirinspect.reference.tolerance import Tolerance, error_of

NAN, INF = float("nan"), float("inf")


def compare(expected, actual, dtype="float32"):
    expected, actual = np.array(expected, dtype), np.array(actual, dtype)
    return Tolerance.default(expected).compare("output", expected, actual)


@pytest.mark.parametrize(
    ("expected", "actual", "dtype", "problem"),
    [
        ([1, NAN, INF, -INF], [1.000001, NAN, INF, -INF], "float32", None),
        ([1, 2], [1, 2.001], "float32", "values"),
        ([1, 2], [1, 2.002], "float16", None),
        ([1, 2], [1, 2.000001], "float64", "values"),
        ([1, 2], [1, NAN], "float32", "nan"),
        ([1, NAN], [1, 2], "float32", "nan"),
        ([INF], [-INF], "float32", "infinity"),
        ([INF], [3e38], "float32", "infinity"),
        ([1 + 1j], [1 - 1j], "complex64", "values"),
        ([2**62], [2**62 + 1], "int64", "values"),
        ([0], [255], "uint8", "values"),
        (True, False, "bool", "values"),
        ([1, 1], [[1, 1]], "float32", "shape"),
        ([], [], "float32", None),
        ([1e-3, 2e-3], [1.2e-3, 2e-3], bfloat16(), "values"),
        ([1e-20, 2e-20], [1e-20, 2.001e-20], "float32", "values"),
        ([0, 0, 0, 1e-7, 1], [0, 0, 0, 0, 1], "float32", "values"),
        ([0, 0], [0, 1e-9], "float32", "values"),
        # One step among float16's subnormal numbers is all of their precision.
        ([6e-8, 1.2e-7], [1.2e-7, 1.2e-7], "float16", None),
        # A zero among large values is held to their scale, as it is among values near 1.
        ([3e8, 2e8, 0], [3e8, 2e8, 100], "float32", None),
        # A mask's huge values must not buy the others a huge tolerance.
        ([-3e38, -3e38, -3e38, 1], [-3e38, -3e38, -3e38, 1.01], "float32", "values"),
    ],
)
def test_what_matches(expected, actual, dtype, problem):
    assert compare(expected, actual, dtype).problem == problem


def test_equal_values_of_another_dtype_do_not_match():
    comparison = Tolerance(1, 1).compare("output", np.ones(2, "int32"), np.ones(2, "int64"))
    assert comparison.summary == "is int64[2], not int32[2]"


def test_a_narrowed_result_is_judged_by_value_at_its_own_precision():
    thirds, large = np.array([1 / 3]), np.array([2**32 + 1])
    assert error_of(thirds, thirds.astype("float32")) < 1
    assert error_of(thirds, thirds.astype("float32").astype("float64")) > 1
    assert error_of(large, large.astype("int32")) > 1


def test_the_worst_elements_come_first():
    actual = np.zeros((5, 5))
    actual[1, 2], actual[4, 0] = 0.5, -2
    comparison = compare(np.zeros((5, 5)), actual)
    assert (comparison.wrong, comparison.max_abs_error) == (2, 2)
    assert [(s.index, s.actual) for s in comparison.samples if not s.matches] == [
        ((4, 0), "-2.0"),
        ((1, 2), "0.5"),
    ]


@given(strategies.arrays("float32", (2, 6)))
def test_the_error_is_above_one_exactly_where_values_do_not_match(pair):
    tolerance = Tolerance.default(pair[0])
    assert tolerance.compare("output", pair[0], pair[0].copy()).matches
    assert tolerance.compare("output", *pair).matches == (tolerance.error(*pair) <= 1)


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("dense<[[1.5, 0xFF800000]]> : tensor<1x2xf32>", np.array([[1.5, -INF]], "float32")),
        ("dense<200> : tensor<2xui8>", np.array([200, 200], "uint8")),
        ("dense<[true, false]> : tensor<2xi1>", np.array([True, False])),
        ("dense<(1.0,-2.0)> : tensor<complex<f32>>", np.array(1 - 2j, "complex64")),
        ('dense<"0x803F0040"> : tensor<2xbf16>', np.array([1, 2], bfloat16())),
        ("dense_resource<w> : tensor<2xsi16>", np.array([1, -1], "int16")),
        ("dense<> : tensor<0x2xf32>", np.zeros((0, 2), "float32")),
    ],
)
def test_constants_are_read(literal, expected):
    array = read_literal(literal, {"w": "0x020000000100FFFF"})
    np.testing.assert_array_equal(array, expected, strict=True)


def test_an_elided_constant_is_not_made_up():
    with pytest.raises(MissingData):
        read_literal("dense_resource<__elided__> : tensor<2xf32>", {})
