"""Reading record batches in bounded memory, against what aiokafka reads from them whole."""

import random
import tracemalloc
from contextlib import ExitStack, suppress

import pytest
import zstandard
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.util import encode_varint_py as encode_varint

from granulo.pipeline.inputs.records import SPANS, Record, Records
from granulo.pipeline.inputs.wire import TRACING
from granulo.pipeline.kafka.batching import RecordBatch
from granulo.pipeline.worker.batches import Batches, as_records
from harness.bad_input import endure
from harness.installation import Installation
from tests.support.tools import require

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
KEPT = 100_000


def batch(codec, records):
    builder = DefaultRecordBatchBuilder(2, CODECS[codec], 0, -1, -1, -1, 2**30)
    for offset, (key, value, headers) in enumerate(records):
        builder.append(offset, 10**12 + 77 * offset * (-1) ** offset, key, value, headers)
    return bytes(builder.build())


def varint(number):
    encode_varint(number, (encoded := bytearray()).append)
    return bytes(encoded)


def fields(records):
    return [(r.offset, r.timestamp, r.key, r.value, list(r.headers)) for r in records]


@pytest.mark.parametrize("count", [3, 300])  # inflated whole, and a record at a time
@pytest.mark.parametrize("codec", CODECS)
def test_records_are_those_that_aiokafka_reads(codec, count):
    pick = random.Random(count).choice
    keys, values = [None, b"", b"key"], [None, b"", b"v" * 200, b"w" * KEPT]
    headers = [[], [("granulo-command", b"reset")], [("é", None), ("", b"")]]
    content = batch(codec, [(pick(keys), pick(values), pick(headers)) for _ in range(count)])

    batches = Batches(content + content[:-1], KEPT)
    assert fields(as_records(batches.next_batch())) == fields(DefaultRecordBatch(content))
    assert not batches.has_next()


@pytest.mark.parametrize("codec", CODECS)
def test_aiokafka_reads_the_records_that_were_written_in_batches_within_the_limit(codec):
    pick = random.Random(0).choice
    fields_of = [None, b"", *(b"v" * size for size in (1, 63, 64, 8191, 8192))]
    headers = [[], [("traceparent", b"t" * 70)], [("é", None), ("", b"")]]
    sent = [(pick(fields_of), pick(fields_of), pick(headers)) for _ in range(400)]
    left, found = Records.of(Record(0, key, value, 0, h) for key, value, h in sent), []
    while left:
        written = RecordBatch(left, codec, 500_000, needs_keys=False)
        parsed = DefaultRecordBatch(written.content())
        assert parsed.validate_crc()
        own = list(parsed)
        assert [record.offset for record in own] == list(range(written.record_count()))
        assert written.size() <= 500_000
        found += [(record.key, record.value, list(record.headers)) for record in own]
        left = left[written.record_count() :]
    assert found == sent


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_of_a_huge_record_only_the_start_is_held(codec):
    huge = bytes(20_000_000)
    content = batch(codec, [(huge, huge, [("huge", huge)]), (b"k", b"next", [])])
    as_records(Batches(content, KEPT).next_batch())  # so that imports are not counted
    tracemalloc.start()
    first, second = as_records(Batches(content, KEPT).next_batch())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(huge) / 2
    assert (len(first.value), first.value[: 2 * KEPT]) == (len(huge), huge[:KEPT])
    assert second.value == b"next"


def test_a_hundred_million_headers_are_passed_over():
    count, content = 10**8, batch("none", [(b"k", b"odd", []), (b"k", b"next", [])])
    first = content[62 : 62 + content[61] // 2]
    crowded = first[:-1] + varint(count) + bytes(2 * count)
    records = varint(len(crowded)) + crowded + content[62 + len(first) :]
    header, packed = bytearray(content[:61]), zstandard.compress(records)
    header[8:12], header[22] = (49 + len(packed)).to_bytes(4), CODECS["zstd"]
    read = as_records(Batches(bytes(header) + packed, KEPT).next_batch())
    assert [record.value for record in read] == [b"odd", b"next"]


def test_a_batch_with_the_brokers_time_gives_it_to_every_record():
    content = bytearray(batch("none", [(None, b"a", []), (None, b"b", []), (None, b"c", [])]))
    content[22] |= 8
    records = as_records(Batches(bytes(content), KEPT).next_batch())
    assert fields(records) == fields(DefaultRecordBatch(bytes(content)))
    assert len({record.timestamp for record in records}) == 1


def test_a_damaged_batch_raises_or_gives_spans_within_its_bytes():
    chance, whole = random.Random(0), batch("none", [(b"k", b"value", [("b3", b"1")])] * 3)
    for _ in range(3000):
        content = bytearray(whole)
        content[chance.randrange(61, len(whole))] = chance.choice([0, 1, 2, 0x7F, 0x80, 0xFF])
        with suppress(IndexError):
            records = as_records(Batches(bytes(content), KEPT).next_batch())
            for span in SPANS:
                starts, sizes = records.table[span], records.table[f"{span}_size"]
                assert all((starts > 0) & (sizes >= -1) & (starts + sizes <= len(whole)))
            records.headers_named(TRACING)


def test_a_header_name_that_is_not_text_stops_nothing():
    content = batch("none", [(b"k", b"odd", [("NAME", b"")]), (b"k", b"next", [])])
    records = as_records(Batches(content.replace(b"NAME", b"\xff" * 4), KEPT).next_batch())
    assert [record.value for record in records] == [b"odd", b"next"]


def test_the_worker_reads_every_codec_and_survives_what_inflates_far(broker, tmp_path):
    require("prlimit", because="it caps the worker's memory")
    with ExitStack() as stack:
        site = Installation(broker, tmp_path, 1, stack)
        outcome = endure(site, bad=1000, cap_bytes=2**33, shrink=2)
    assert (outcome.bad, outcome.unlettered, outcome.changed) == (1000, 0, 0)
    assert outcome.peak_bytes < 500e6  # a batch of 150 MB would be held three times over
