"""`--incumbent COLUMN`"""

from pathlib import Path

import pytest

from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import SourceError, TableOptions
from tests.support.tables import rows_of


def answers(cells, labels=("ok", "fraud"), number_class=None):
    rows = [f"{n % 2};{labels[n % 2]};{cell}" for n, cell in enumerate(cells)]
    Path("t.csv").write_text("\n".join(["x;state;old", *rows]))
    options = TableOptions(incumbent="old", incumbent_class=number_class)
    source = open_source("t.csv", SourceOptions(options))
    assert source.features == ("x",)
    return [row.event.incumbent for row in rows_of(source)]


def test_classes_are_taken_as_they_are():
    assert answers(["ok", "", "fraud"]) == ["ok", None, "fraud"]


@pytest.mark.parametrize("cell", ["0.25", "0,25", "2.5e-1"])
def test_numbers_are_the_named_classes_probability(cell):
    assert answers([cell, "1"], number_class="fraud") == [{"fraud": 0.25}, {"fraud": 1}]


@pytest.mark.parametrize("labels", [("0", "1"), ("No", "Yes"), ("False", "True")])
def test_between_no_and_yes_they_are_the_probability_of_yes(labels):
    assert answers(["0.25", "0.5"], labels) == [{labels[1]: 0.25}, {labels[1]: 0.5}]


def test_numbers_that_could_mean_something_else_are_refused():
    with pytest.raises(SourceError, match=r"fields\.incumbent_class"):
        answers(["0.25", "0.5"])
    with pytest.raises(SourceError, match="runs from 25 to 800"):
        answers(["25", "800"], number_class="fraud")
