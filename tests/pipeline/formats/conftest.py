import pytest

from harness.stand_ins import StandInRegistry


@pytest.fixture
def registry():
    with StandInRegistry() as registry:
        yield registry
