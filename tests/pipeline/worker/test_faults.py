"""A short run of the fault harness, on three brokers."""

import pytest

from harness.faults.brokers import Brokers
from harness.faults.trial import Trial, run_trial
from tests.support.tools import require

pytestmark = pytest.mark.kafka

FAULTS = "amid the chunks|manifest|freeze in|end of recovery|drop|refuse pred|compacted|lose a"


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    require("java", "mvn", because="these tests kill brokers of their own")
    with Brokers(tmp_path_factory.mktemp("brokers"), 3) as cluster:
        yield cluster


def test_no_fault_changes_an_output_or_the_stored_state(brokers, tmp_path):
    struck = []
    result = run_trial(Trial(seed=1, faults=8, only=FAULTS), brokers, tmp_path, struck.append)
    assert not result.errors
    assert min(result.expected.values()) > 0
    assert result.repeats > 0  # so the faults did cause replays
    assert any("lose a broker" in line for line in struck)

    with brokers.admin() as admin:
        created = [topic for topic in admin.describe_topics() if not topic["is_internal"]]
    assert {len(p["replica_nodes"]) for topic in created for p in topic["partitions"]} == {3}


def test_every_record_of_a_users_own_topics_is_applied_once(brokers, tmp_path):
    trial = Trial(
        seed=1, faults=3, rate=1000, only="kill both|registry", own_topics=True, fleet=120
    )
    result = run_trial(trial, brokers, tmp_path, lambda _: None)
    assert not result.errors
    assert result.expected["repeated copies"] > 0
    assert result.expected["streams"] > 120
