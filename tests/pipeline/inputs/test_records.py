"""A batch of records gives back the records that went into it."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.inputs.records import Record, Records, SourcePlace
from granulo.pipeline.inputs.wire import tracing_headers

FIELD = st.none() | st.binary(max_size=4) | st.just(b"x" * 9000)
NAME = st.sampled_from(["traceparent", "X-Request-Id", "baggage", "authorization", "é", ""])
PLACE = st.builds(SourcePlace, st.sampled_from("ab"), st.integers(0, 1), st.integers(0, 9))
OWN = st.integers(0, 99), FIELD, FIELD, st.integers(-1, 9), st.lists(st.tuples(NAME, FIELD))
RECORDS = st.lists(
    st.builds(Record, *OWN) | st.builds(Record, *OWN, PLACE, st.booleans(), FIELD), max_size=5
)


@settings(max_examples=50)
@given(RECORDS, RECORDS)
def test_slices_of_several_batches_join_into_one(first, second):
    joined = Records.joined([Records.of(first)[1:], Records.of(second)[::-1]])
    expected = first[1:] + second[::-1]
    assert list(joined) == [joined.record(at) for at in range(len(joined))] == expected
    assert joined.spans("value") == [record.value for record in expected]


@settings(max_examples=50)
@given(RECORDS)
def test_a_reply_has_the_key_and_the_tracing_headers_that_a_dead_letter_would(records):
    rows = np.arange(len(records))[::-1].copy()
    values = np.arange(2 * len(records), dtype=np.uint8)
    replies = Records.of(records).replies(rows, values, 2 + 2 * np.arange(len(records)))
    assert [(one.key, one.value, one.headers) for one in replies] == [
        (one.key, bytes([2 * at, 2 * at + 1]), tracing_headers(one.headers))
        for at, one in enumerate(reversed(records))
    ]


def test_packed_values_share_a_key_and_count_their_offsets_up():
    for values in ([b"one"], [b"one", b"", b"three"], []):
        ends = np.cumsum([len(value) for value in values], dtype=np.int64)
        records = Records.packed(b"".join(values), ends, b"key", offset=7)
        assert list(records) == [Record(7 + at, b"key", v, 0, []) for at, v in enumerate(values)]
        assert records.from_offset(8).spans("stream_key") == [b"key"] * len(values[1:])
