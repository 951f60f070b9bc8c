import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from trialfuse.saving.codec import Decoder, Encoder
from trialfuse.saving.schema import NotInSchemaError, Record


@dataclass(frozen=True)
class Pair:
    first: object
    second: object = None


PAIRS = {"pair": Record.of(Pair, "first second")}


def again(value, written=PAIRS, read=PAIRS):
    encoder = Encoder(written)
    text = json.dumps(encoder.encode(value), allow_nan=False)
    return Decoder(read, encoder.arrays.__getitem__).decode(json.loads(text))


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = st.recursive(
    LEAVES | st.floats().map(np.float64) | st.integers(0, 9).map(np.int32),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.integers() | st.sampled_from(["record", "array"]), inner, max_size=2)
        | st.builds(Pair, inner, inner)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES)
def test_values_keep_their_types_and_digits(value):
    assert repr(again(value)) == repr(value)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    npst.arrays(
        st.sampled_from(["f8", "f4", "i8", "u1", "?"]),
        npst.array_shapes(min_dims=0, max_dims=4, min_side=2, max_side=3),
    ),
    st.data(),
)
def test_arrays_keep_their_bits_and_their_order_in_memory(array, data):
    array = array.transpose(data.draw(st.permutations(range(array.ndim))))
    found = again(array)
    assert (found.dtype, found.shape, found.strides) == (array.dtype, array.shape, array.strides)
    assert found.tobytes() == array.tobytes()


@pytest.mark.parametrize("rows", [slice(None), slice(0), [2, 0]])
def test_frames_keep_their_types_and_labels(rows):
    frame = pd.DataFrame(
        {
            "text": ["a", None, "nan"],
            "sets": [("a", "b"), (), ("c",)],
            "pairs": [("a", "b"), ("a", "c"), ("b", "c")],
            "mixed": [1, "1", None],
            "number": [0.1, np.nan, -np.inf],
            7: [True, False, True],
        }
    ).iloc[rows]
    for each in (frame, frame.set_index("text"), frame[[]]):
        pd.testing.assert_frame_equal(again(each), each, check_exact=True)


def test_an_array_that_two_records_share_is_stored_once():
    encoder, array = Encoder(PAIRS), np.arange(3)
    encoder.encode(Pair(array, Pair(array)))
    assert len(encoder.arrays) == 1


@pytest.mark.parametrize("value", [Pair(1), {1}, np.array([None]), print])
def test_nothing_off_the_list_is_encoded(value):
    with pytest.raises(TypeError, match="cannot hold"):
        Encoder({}).encode(value)


@dataclass(frozen=True)
class Later:
    head: object
    third: int = 3


def test_a_field_may_be_added_renamed_or_dropped_within_a_format():
    later = {"pair": Record.of(Later, "first=head -second third")}
    assert again(Pair(1, 2), read=later) == Later(1, 3)
    assert again(Later(1, 4), later, later) == Later(1, 4)
    with pytest.raises(NotInSchemaError, match="third"):
        again(Later(1, 4), written=later)


def test_a_field_that_the_schema_lacks_is_never_lost_in_silence():
    with pytest.raises(TypeError, match="second"):
        again(Pair(1, 2), {"pair": Record.of(Pair, "first")})
