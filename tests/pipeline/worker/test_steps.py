"""The steps in which a fetch is applied, on a clock that the processor's work moves."""

from types import SimpleNamespace

import pytest

from granulo.pipeline.inputs.records import Records
from granulo.pipeline.worker import steps


class Work:
    """A processor that takes time to read each record, and then for each record and stream."""

    partition = 0

    def __init__(self):
        self.offset, self.now, self.streams, self.touched = 0, 0.0, 1, {}
        self.reading, self.running, self.per_stream = 1e-6, 1e-6, 1e-4

    def accept(self, records, _, until):
        for offset in records.offsets.tolist():
            assert offset == self.offset
            self.offset, self.now = self.offset + 1, self.now + self.reading
            stream = self.offset % self.streams
            self.touched[stream] = self.touched.get(stream, 0) + 1
            if until():
                return

    def finish_stream(self, outputs):
        if has_one := bool(self.touched):
            outputs.batches.append(self.now)
            self.now += self.per_stream + self.touched.popitem()[1] * self.running
        return has_one


@pytest.fixture
def work(monkeypatch):
    work = Work()
    monkeypatch.setattr(steps, "time", SimpleNamespace(perf_counter=lambda: work.now))
    return work


def empty_records(first, count):
    return Records.packed(b"", [0] * count, None, first)


def durations(stepper, work, count=10_000):
    """Of each step's slices."""
    end, seconds = work.offset + count, []
    records = empty_records(work.offset, count)
    while work.offset < end:
        seconds.append([one.seconds for one in stepper.slices(records)])
        assert not work.touched
    return seconds


def test_slow_models_get_short_slices(work):
    work.running = 0.002
    assert max(map(max, durations(steps.Stepper(work), work))) < 0.025


def test_quick_models_get_long_batches_until_reading_slows(work):
    stepper = steps.Stepper(work)
    durations(stepper, work)
    assert len(durations(stepper, work)) <= 2
    work.reading = 0.01
    slow = durations(stepper, work, 200)
    assert max(map(sum, slow)) < 0.05


def test_many_streams_share_their_fixed_cost_in_long_steps_of_short_slices(work):
    work.streams, work.per_stream = 500, 3e-4
    taken = durations(steps.Stepper(work), work, 200_000)
    assert max(map(max, taken)) < 0.025
    assert sum(map(sum, taken)) < 200_000 * work.per_stream / 20


def test_a_long_step_gives_each_streams_outputs_with_its_slice(work):
    work.streams, work.per_stream, stepper = 500, 1e-3, steps.Stepper(work)
    durations(stepper, work)
    records = empty_records(work.offset, 400)
    waits = [work.now - at for one in stepper.slices(records) for at in one.outputs.batches]
    assert len(waits) == 400
    assert max(waits) < 0.025


def test_records_that_start_streams_are_read_in_short_steps(work):
    work.streams, stepper = 500, steps.Stepper(work)
    durations(stepper, work)
    work.reading = 0.002
    assert max(map(sum, durations(stepper, work, 1000))) < 0.025
