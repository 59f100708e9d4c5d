"""Times that would be taken for something else, in silence."""

from datetime import datetime
from pathlib import Path

import pytest

import granulo
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.model_files import read_warm_starts
from tests.support.processing import Driver


@pytest.mark.parametrize(
    ("reading", "horizon", "joined"),
    [("2026-01-02 23:00", "2d", 0), ("2026-01-02", "2d", 1), ("2026-01-02 23:00", "7d", 1)],
)
def test_a_ticket_with_only_a_date_is_refused_where_the_hour_matters(reading, horizon, joined):
    driver = Driver(labels={"horizon": horizon}, label_fields={"entity": "machine"})
    driver.send(
        {"ts": reading, "features": {"machine": "M7"}},
        {"entity": "M7", "ts": "2026-01-03", "label": "fail"},
    )
    assert driver.stream.outcomes["joined"] == joined
    assert ["only a date" in one["reason"] for one in driver.dead_letters] == [True] * (1 - joined)


def test_a_warm_start_under_fields_must_be_told_where_the_time_is(tmp_path):
    model, file = granulo.Classifier(), Path(tmp_path, "m.model")
    model.learn_one({"when": datetime(2026, 1, 1), "x": 1}, "a")
    model.save(file)
    settings = {"warm_start": {"s": file}, "fields": {"id": "payment"}}
    with pytest.raises(PipelineError, match=r"'when'.*fields.ts"):
        read_warm_starts(ProcessorSettings.model_validate(settings))
    for fields in ({"id": "payment", "ts": "at"}, None):
        assert read_warm_starts(ProcessorSettings.model_validate(settings | {"fields": fields}))
