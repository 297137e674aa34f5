from hypothesis import given
from hypothesis import strategies as st

from mlirinspect.diagnose.bisect.halving import narrow


@given(st.integers(1, 60), st.integers(0, 59), st.sets(st.integers(1, 59)))
def test_it_ends_at_the_closest_pair_and_tries_nothing_twice(high, last_low, skipped):
    last_low, tried = last_low % high, []

    def is_high(index):
        tried.append(index)
        return None if index in skipped else index > last_low

    usable = {0, high, *(each for each in range(high) if each not in skipped)}
    assert narrow(0, high, is_high) == (
        max(each for each in usable if each <= last_low),
        min(each for each in usable if each > last_low),
    )
    assert len(tried) == len(set(tried))
    assert skipped or len(tried) <= high.bit_length()


def test_a_long_stretch_that_cannot_be_judged_is_not_walked_through():
    tried = []
    found = narrow(0, 1000, lambda i: tried.append(i) or (None if 400 < i < 600 else i > 900))
    assert found == (900, 901)
    assert len(tried) < 15
