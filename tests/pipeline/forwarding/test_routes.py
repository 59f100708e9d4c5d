"""Copies go to the partition of the stream that a field names."""

import json
import random

import numpy as np
from kafka.partitioner import murmur2

from granulo.pipeline.formats.copies import wrap
from granulo.pipeline.formats.documents import MOST_REFUSALS
from granulo.pipeline.forwarding.routes import EVERYWHERE, FIRST, ByField
from granulo.pipeline.inputs.records import Record, Records, SourcePlace
from granulo.pipeline.processor import Processor
from granulo.pipeline.worker.settings import WorkerSettings
from harness.stand_ins import StandInRegistry
from tests.support.formats import as_avro, avro_record
from tests.support.processing import as_bytes

FIELDS = {"id": "id", "stream": "shop"}
VERSIONS = (
    avro_record(id="long", x="double", shop="string"),
    avro_record(shop=["null", "string"], y="int", id="long", x="double"),
)
LABEL = avro_record(id="long", label="string", shop=["null", "string"])


def fetched(entries):
    """Each entry is a value, and whether it is from the labels topic."""
    return Records.of(
        Record(at, b"card", as_bytes(value), at, (), SourcePlace("el"[is_label], 0, at), is_label)
        for at, (value, is_label) in enumerate(entries)
    )


def routed(entries, partitions=7):
    settings = WorkerSettings(fields=FIELDS, limits={"text_length": 100})
    keys, numbers = ByField(settings, settings.readers())(fetched(entries), partitions)
    return list(zip(keys, numbers.tolist(), strict=True))


def test_a_stream_is_where_kafkas_clients_would_send_its_name():
    refused = [(b"{", False)] * MOST_REFUSALS  # so that the fetch is read in two parts
    names = [*(f"shop {n}" for n in range(1500)), "é", "a\0", "n" * 100, 12, 1.5, True] * 2
    keys = [(name if type(name) is str else json.dumps(name)).encode() for name in names]
    entries = [({"id": 1, "label": "a", "x": 1, "shop": n}, at % 2) for at, n in enumerate(names)]
    found = routed([*entries[:9], *refused, *entries[9:]])
    assert found[:9] + found[9 + len(refused) :] == [
        (key, (murmur2(key) & 0x7FFFFFFF) % 7) for key in keys
    ]


def test_a_label_with_no_stream_goes_everywhere_and_a_bad_record_to_the_first_partition():
    label = {"id": 1, "label": "a"}
    lost = [label, label | {"shop": None}, label | {"shop": ""}]
    assert routed([(one, True) for one in lost]) == [(None, EVERYWHERE)] * 3
    bad = [None, b"", b"\0", b"{", {"x": 1}, {"x": 1, "shop": [1]}, {"x": 1, "shop": "n" * 101}]
    for entries in [(one, False) for one in bad], [(None, False)], [({"shop": "s"}, True)]:
        assert routed(entries) == [(None, FIRST)] * len(entries)


def traffic(write):
    """Events of 30 shops, whose schema changes, with late labels and a few damaged records."""
    chance, events = random.Random(0), []
    for number in range(900):
        event = {"id": number, "x": chance.random(), "shop": f"s{chance.randrange(30)}"}
        is_new = number > chance.randrange(300, 600)
        event = {"shop": None, "y": number % 3} | event if is_new else event
        events.append(event)
        yield write(VERSIONS[is_new], event), False
        if number % 100 == 0:
            yield write(VERSIONS[is_new], event)[:-1], False
        if number >= 100:
            old = events[number - 100]
            shop = old["shop"] if number % 5 else None
            yield write(LABEL, {"id": old["id"], "label": "ab"[old["x"] > 0.5], "shop": shop}), True


def served(records, settings, fetch_size):
    """Copy and serve them, with a restart after each fetch, which is then copied again."""
    route, stored = ByField(settings, settings.readers()), [{}, {}]
    processors = [Processor(settings, n, readers=settings.readers()) for n in range(2)]
    predictions, letters = [], []
    for start in range(0, len(records), fetch_size):
        fetch = records[max(start - fetch_size, 0) : start + fetch_size]
        route.readers.fetch(route.readers.unknown(fetch))
        keys, targets = route(fetch, 2)
        copies = wrap(fetch, {"e": "", "l": ""}, keys)
        for number, processor in enumerate(processors):
            own, readers = copies[np.isin(targets, (number, EVERYWHERE))], settings.readers()
            own.table["offset"] = processor.offset + np.arange(len(own))
            readers.fetch(readers.unknown(own))
            stored[number] |= processor.take_changes()
            processor = Processor(settings, number, offset=processor.offset, readers=readers)
            processor.restore({name: part for name, part in stored[number].items() if part})
            outputs, processors[number] = processor.process(own), processor
            predictions += (json.loads(one.value) for one in outputs.predictions)
            letters += (json.loads(one.value)["source"] for one in outputs.dead_letters)
    streams = [stream for processor in processors for stream in processor.streams.values()]
    answers = sorted((p["id"], p["stream"], p["probabilities"]) for p in predictions)
    return answers, letters, sum(stream.outcomes["joined"] for stream in streams)


def test_a_fleet_learns_the_same_from_avro_with_new_schemas_and_restarts_as_from_json():
    with StandInRegistry() as registry:
        prefixes = {id(one): registry.add(json.dumps(one)) for one in (*VERSIONS, LABEL)}
        settings = WorkerSettings(fields=FIELDS, registry={"url": registry.url})
        avro = fetched(traffic(lambda schema, row: prefixes[id(schema)] + as_avro(schema, row)))
        plain = fetched(traffic(lambda _, row: as_bytes(row)))
        answers, letters, joined = served(avro, settings, 400)
        assert (answers, letters, joined) == served(plain, settings, len(plain))
    assert (len(answers), len(letters), joined) == (900, 9, 800)
    assert any(chances for *_, chances in answers)
