"""The steps in which a fetch is applied, on a clock that the processor's work moves."""

from types import SimpleNamespace

import pytest

from granulo.pipeline.records import Record
from granulo.pipeline.worker import steps


class Work:
    """A processor that takes some time as it reads each record, and some at the end for each."""

    def __init__(self):
        self.offset, self.now, self.reading, self.running = 0, 0.0, 1e-6, 1e-6

    def process(self, records):
        first = self.offset
        for record in records:
            assert record.offset == self.offset
            self.offset, self.now = self.offset + 1, self.now + self.reading
        self.now += (self.offset - first) * self.running


@pytest.fixture
def work(monkeypatch):
    work = Work()
    monkeypatch.setattr(steps, "time", SimpleNamespace(perf_counter=lambda: work.now))
    return work


def durations(stepper, work):
    end, seconds = work.offset + 10_000, []
    records = (Record(offset, None, None) for offset in range(work.offset, end))
    while work.offset < end:
        started = work.now
        stepper.step(records)
        seconds.append(work.now - started)
    return seconds


def test_slow_models_get_short_steps(work):
    work.running = 0.002
    assert max(durations(steps.Stepper(work), work)) < 0.6


def test_quick_models_get_whole_fetches_until_reading_slows(work):
    stepper = steps.Stepper(work)
    durations(stepper, work)
    assert len(durations(stepper, work)) == 1
    work.reading = 0.01
    assert max(durations(stepper, work)) < 1
