import os
import secrets
from contextlib import ExitStack

import pytest
from hypothesis import settings

from granulo.models.runtime import kernel
from harness.processes import local_kafka
from tests.support.deployment import Deployment
from tests.support.tools import require

settings.register_profile("granulo", derandomize=True, deadline=None, database=None)
settings.load_profile("granulo")
kernel.check_entry_types = True

NAMED_BROKER = os.environ.get("TEST_KAFKA_BROKER")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.kafka)


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GRANULO_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if NAMED_BROKER:
        yield NAMED_BROKER
        return
    require("java", "mvn", because="Kafka needs them, unless TEST_KAFKA_BROKER names a broker")
    with local_kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture
def deployment(broker, tmp_path):
    with ExitStack() as stack:
        yield Deployment(broker, f"test-{secrets.token_hex(4)}", tmp_path, stack)
