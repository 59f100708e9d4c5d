"""A replica beside a worker's processor and storage, with no broker between them."""

import random
from itertools import islice
from pathlib import Path

import orjson
import pytest

from granulo.pipeline.commands.history import History
from granulo.pipeline.commands.messages import Command, pack, with_model
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.formats.schema import pack as as_packed
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.activity import Activity
from granulo.pipeline.storage.changelog import StoredPartition
from granulo.pipeline.storage.checkpoints import (
    BASIS,
    MANIFEST,
    Checkpoint,
    Parts,
    load_checkpoint,
    read_manifest,
)
from granulo.pipeline.storage.model_files import read_warm_starts
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.worker.rollout import Adopted
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.storing import Storage
from granulo.serving import replica as replica_module
from granulo.serving.lag import Lag
from granulo.serving.replica import Replica
from harness.contents import contents
from tests.pipeline.storage.test_journal import LABELS, mixed_records
from tests.support.formats import avro_record
from tests.support.processing import Driver, as_bytes, payments, question, two_classes
from tests.support.samples import SAMPLES, read_sample

EVENTS = two_classes(200)


class Worker:
    def __init__(self, table=None, **settings):
        self.table, own = dict(table or {}), WorkerSettings(**settings)
        start = load_checkpoint(self.table) or Checkpoint(0, "topic", Parts({}))
        self.processor = Processor(own, 0, start.offset, read_warm_starts(own), own.readers(), True)
        self.processor.restore(start.parts)
        self.processor.changes.replace({BASIS: self.processor.basis.as_part()})
        writer = CheckpointWriter(0, "x", self.table, start)
        rest = History(0, {}, 0, 1), Activity(start.parts), Adopted("", b"{}", []), None
        self.storage = Storage(self.processor, writer, *rest, start.digest)
        self.checkpoint()

    def apply(self, records):
        self.storage.note([outputs := self.processor.process(Records.of(records))])
        return [orjson.loads(one.value) for one in outputs.predictions]

    def records(self, events, key=b"s"):
        return [Record(n, key, as_bytes(e)) for n, e in enumerate(events, self.processor.offset)]

    def checkpoint(self, *replicas):
        plan, writer = self.storage.plan(), self.storage.writer
        for writes in writer.plan(plan.parts, plan.offset, plan.digest):
            self.table = {key: value for key, value in (self.table | writes).items() if value}
        for replica in replicas:
            replica.note_manifest(writer.id, read_manifest(self.table[writer.id.key(MANIFEST)]))


def replica_of(table, topic_id="topic", **own):
    (stored := StoredPartition(0)).table = table
    return Replica(stored, WorkerSettings(**own), topic_id)


def follow(replica, records):
    replica.pending = Records.of(records if replica.is_following else [])
    while replica.pending:
        replica.step()


def ask(replica, event, name="s"):
    previewer = replica.previewer(name)
    values = Decoder(replica.settings).of_packed([as_packed(event)])
    rows = previewer.predict([values], counts=True)
    return orjson.loads(previewer.as_json(values, rows).data.tobytes())


def state(processor):
    return {name: contents(stream) for name, stream in processor.streams.items()}


def save(name, events):
    Path(name).write_bytes(saved_model(Driver().send(*events).stream))
    return {"warm_start": {"*": name}}


def with_rollbacks(records, model):
    offset = 0
    for number, record in enumerate(records):
        commands = with_model(Command.ROLLBACK, pack(model)) if number % 400 == 399 else ()
        own = record.value, record.headers
        for value, headers in (*((value, kind.headers) for value, kind in commands), own):
            yield Record(offset, record.key, value, offset, headers)
            offset += 1 + (number % 50 == 0)  # as a transaction's marker does


@pytest.mark.parametrize("settings", [LABELS, {"limits": {"partition_bytes": 600_000}}])
def test_it_has_the_workers_state_through_commands_restarts_and_requests(settings):
    chance, files = random.Random(0), save("saved", EVENTS)
    worker = Worker(**settings, **files)
    replica, log = replica_of(worker.table, **files), []
    records = with_rollbacks(mixed_records(chance, 1500), Path("saved").read_bytes())
    while batch := list(islice(records, chance.choice([1, 20, 150]))):
        log += batch
        worker.apply(batch)
        if is_worker_ahead := chance.random() < 0.3:
            worker.checkpoint(replica)
        if chance.random() < 0.1:
            replica = replica_of(worker.table, **files)
        follow(replica, [one for one in log if one.offset >= replica.processor.offset])
        for name in replica.processor.streams:
            ask(replica, {"features": {"x": 1, "y": 2, "line": "new"}, "ts": 5}, name)
        if not is_worker_ahead and chance.random() < 0.3:
            worker.checkpoint(replica)
            worker = Worker(worker.table, **settings, **files) if chance.random() < 0.3 else worker
        assert (replica.problem, replica.is_outdated(patience=0)) == (None, False)
    assert state(replica.processor) == state(worker.processor)


@pytest.mark.parametrize("decision", [{}, {"decision": {"class": "fraud", "share": 0.05}}])
def test_it_answers_as_the_worker_then_does_with_the_workers_settings(decision):
    events, first = payments(700, merchants=20), Worker()
    first.apply(first.records(events[:600]))
    first.checkpoint()
    worker = Worker(first.table, reasons="always", **decision)
    replica = replica_of(worker.table)
    for event in events[600:]:
        answers = [ask(replica, question(event)) for _ in range(2)]
        (published,) = worker.apply(records := worker.records([event]))
        del published["partition"], published["offset"]
        assert answers == [published] * 2
        follow(replica, records)


@pytest.mark.parametrize(
    "own", [EVENTS[0] | {"label": "b" if EVENTS[0]["label"] == "a" else "a"}, b"{"]
)
@pytest.mark.parametrize("most_hashes", [64, 2**20])
def test_the_next_checkpoint_shows_any_disagreement(own, most_hashes, monkeypatch):
    monkeypatch.setattr(replica_module, "MOST_HASH_BYTES", most_hashes)
    replica = replica_of((worker := Worker()).table)
    follow(replica, worker.records([own, *EVENTS[1:]]))
    worker.apply(worker.records(EVENTS))
    assert not replica.is_outdated(patience=0)
    worker.checkpoint(replica)
    assert replica.is_outdated(patience=60)
    assert "other results" in replica.problem


def test_new_settings_outdate_it_and_a_former_owner_does_not():
    former = Worker()
    worker = Worker(former.table)
    replica = replica_of(worker.table)
    former.apply(former.records([b"{"]))
    former.checkpoint(replica)
    follow(replica, worker.records(EVENTS))
    assert (replica.problem, replica.is_outdated(patience=0)) == (None, False)
    Worker(worker.table, reasons="never").checkpoint(replica)
    assert replica.is_outdated(patience=60)
    assert not replica.has_disagreed


def test_one_that_stays_behind_a_checkpoint_is_outdated():
    replica = replica_of((worker := Worker()).table)
    worker.apply(worker.records(EVENTS))
    worker.checkpoint(replica)
    assert (replica.is_outdated(patience=60), replica.is_outdated(patience=0)) == (False, True)


def test_it_starts_a_stream_with_the_workers_shared_features():
    events = payments(700, merchants=20)
    files = save("saved", events[:600])
    worker = Worker(shared_features=["merchant"], **files)
    follow(replica := replica_of(worker.table, **files), records := worker.records(events[600:]))
    worker.apply(records)
    assert replica.problem is None
    assert state(replica.processor) == state(worker.processor)


@pytest.mark.parametrize("own", [None, "missing", "other"])
def test_without_the_workers_warm_start_it_waits_for_the_checkpoint(own):
    first = Worker()
    first.apply(first.records(EVENTS[:50]))
    first.checkpoint()
    worker, _ = Worker(first.table, **save("saved", EVENTS)), save("other", EVENTS[:99])
    files = {"warm_start": {"*": own}} if own else {}
    replica = replica_of(worker.table, **files)
    for key in (b"s", b"new", b"s"):
        follow(replica, records := worker.records(EVENTS[50:60], key))
        worker.apply(records)
    assert "warm_start '*'" in replica.problem
    assert {name: one.events for name, one in replica.processor.streams.items()} == {"s": 60}
    assert ask(replica, question(EVENTS[0]))["prediction"] == EVENTS[0]["label"]
    assert not replica.is_outdated(patience=0)
    worker.checkpoint(replica)
    assert replica.is_outdated(patience=60)
    assert state(replica_of(worker.table, **files).processor) == state(worker.processor)


def test_it_follows_only_with_the_workers_schemas_and_topic():
    for name, kind in (("own.avsc", "int"), ("other.avsc", "float")):
        Path(name).write_bytes(orjson.dumps(avro_record(x=kind)))
    table = Worker(format="avro", schema_file="own.avsc").table
    assert replica_of(table, schema_file="own.avsc").is_following
    assert "schema_file" in replica_of(table).problem
    assert "schema_file" in replica_of(table, schema_file="other.avsc").problem
    assert "not the one" in replica_of(table, "new", schema_file="own.avsc").problem


def test_it_passes_offsets_that_have_no_record_only_while_it_follows():
    replica = replica_of((worker := Worker()).table)
    replica.pending = Records.of(worker.records(EVENTS))
    replica.note_position(201)
    while replica.pending:
        replica.step()
    replica.note_position(201)
    replica.stop("a reason")
    replica.note_position(300)
    assert (replica.processor.offset, replica.processor.streams["s"].events) == (201, 200)


def test_the_age_is_that_of_the_last_end_of_the_log_that_it_has_reached():
    lag = Lag(as_of=0)
    for tick in range(100, 1000):  # of 10 ms, each with a record. It stays 3 s behind
        lag.note(tick - 300, tick, ended_at=tick / 100)
        assert lag.has_caught_up == (tick >= 400)
    assert (lag.records, 9.99 - lag.as_of) == (300, pytest.approx(3.5, abs=0.51))
    lag.note(999, 999, ended_at=20)
    lag.note(999, 5, ended_at=30)  # the topic has been made again
    assert (lag.records, lag.as_of) == (0, 20)


@pytest.mark.parametrize("name", SAMPLES[1:])
def test_it_and_the_commands_read_the_patches_and_the_journal_of_format_2(name):
    sample, stored = read_sample(name), StoredPartition(0)
    expected = {name: facts["events"] for name, facts in sample.streams.items()}
    stored.table = sample.table
    models = [name for name, has in stored.open().has_model.items() if has]
    assert {name: stored.load(name).events for name in models} == expected
    replica = replica_of(sample.table, "", allow_loss=True)
    assert {name: one.events for name, one in replica.processor.streams.items()} == expected
    assert "earlier release" in replica.problem
