import pytest

from granulo.pipeline.storage.model_files import saved_file
from tests.support.processing import Driver


def events(spell, start, end):
    return [
        {"id": i, "features": {"new": spell(i % 3 == 0), "x": i % 7}, "label": "ab"[i % 3 == 0]}
        for i in range(start, end)
    ]


SPELLINGS = [bool, str, int, float, lambda flag: str(int(flag))]


@pytest.mark.parametrize("learned", SPELLINGS)
@pytest.mark.parametrize("sent", SPELLINGS)
def test_a_warm_start_takes_a_boolean_however_it_is_written(learned, sent):
    file = saved_file(Driver().send(*events(learned, 0, 100)).stream)
    same, other = (Driver().starting_from(file).send(*events(s, 100, 160)) for s in (learned, sent))
    assert other.chances("b") == same.chances("b")
    assert other.columns == same.columns
