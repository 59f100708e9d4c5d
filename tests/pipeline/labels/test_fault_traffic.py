"""Each kind of label plays a part in the fault harness, before its first fault."""

from itertools import islice

import pytest

from granulo.cli.settings import load_settings
from granulo.pipeline.processor import Processor
from harness.faults.labels import KINDS, Labels
from harness.faults.traffic import HEAD_START, PARTITIONS, partition_entries
from tests.support.processing import Driver


def outcomes(labels, without=b"nothing", settings=()):
    driver, entries = Driver(), partition_entries(1, 0, labels=labels)
    driver.processor = Processor(load_settings({"assignments": (*labels.settings, *settings)}))
    sent = islice(entries, HEAD_START // PARTITIONS)
    driver.send_keyed((key, value) for key, value in sent if without not in (value or b""))
    streams = driver.processor.streams.values()
    return {name: sum(one.outcomes[name] for one in streams) for name in labels.outcomes}


@pytest.mark.parametrize("kind", KINDS)
def test_the_head_start_reaches_each_outcome(kind):
    assert min(outcomes(Labels(kind)).values()) > 0


def test_tickets_unknown_labels_and_blocking_each_decide_some_outcomes():
    whole = outcomes(Labels())
    assert outcomes(Labels(), b'"entity"')["corrected"] < whole["corrected"]
    assert 0 < outcomes(Labels(), b'"blocked"')["unknown"] < whole["unknown"]
    assert 0 < outcomes(Labels(), settings=["decision.blocks=false"])["unknown"] < whole["unknown"]
