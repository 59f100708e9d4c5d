"""What a column's cells are taken to mean."""

from datetime import datetime, timedelta

import pytest

from granulo.pipeline.inputs.meanings import parse_time, seconds_of
from granulo.producers.source import SourceError, StoredColumns
from tests.support.processing import Driver
from tests.support.tables import (
    UNREADABLE,
    category,
    events,
    many,
    read,
)


def column(cells, name="x", **options):
    """Its values, or None if it is left out."""
    content = many(lambda i: f"{cells[i]};{i % 7};a", len(cells), f"{name};other;label")
    rows = events(content, **options)
    return [features[name] for features, _ in rows] if name in rows[0][0] else None


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$4,970.42", "-$3", "$-3", "($1,200)", "$ -", "7"], [4970.42, -3, -3, -1200, 0, 7]),
        (["$4,970", "$12"], [4970, 12]),
        (["4\u202f970,42 €", "-3,50\u00a0€", "1.200 €"], [4970.42, -3.5, 1200]),
        (["CHF 1\u2019200.50", "3 CHF"], [1200.5, 3]),
        (["49.7%", "(3%)", "0.5 %"], [49.7, -3, 0.5]),
        (["(2029.58)", "7.3-", "\u22127.3", "\uff11\uff0e\uff15"], [-2029.58, -7.3, -7.3, 1.5]),
        (["12.5 kg", "3kg"], [12.5, 3]),
    ],
)
def test_money_percentages_and_units_are_numbers(cells, numbers):
    assert column(cells) == numbers


@pytest.mark.parametrize(
    "cells", [["36 months", "60 months"], ["1st", "2nd"], ["CAD001", "CAD002"], ["18-25", "26-35"]]
)
def test_names_with_digits_stay_names(cells):
    assert column(cells) == cells


@pytest.mark.parametrize(
    ("cells", "message"), [(["$5", "€5"], "mixes units"), (["1.200 €", "970 €"], "--decimal")]
)
def test_amounts_that_could_mean_two_things_stop_the_reading(cells, message):
    with pytest.raises(SourceError, match=message):
        column(cells)


def test_another_currency_further_on_is_unreadable(caplog):
    assert column(["$5"] * 1000 + ["€5"])[-1] == UNREADABLE
    assert "'€5', not a number in $" in caplog.text


@pytest.mark.parametrize("every", [4, 30])
def test_digits_among_codes_are_codes(every):
    cells = [f"{'' if i % every else 'B/2 '}{7000 + i * 37 % 301}" for i in range(600)]
    assert column(cells) == cells


def test_a_setting_makes_a_column_a_number():
    as_number = {"feature_types": {"x": "number"}}
    assert column(["1", "2", "3", "4"]) is None
    assert column(["1", "2", "3", "4"], **as_number) == [1, 2, 3, 4]
    assert column(["5", "low", "low"], **as_number) == [5, UNREADABLE, UNREADABLE]


def test_a_category_named_like_a_missing_value_reaches_the_model(caplog):
    content = many(lambda i: f"{('NA', '')[i % 2]},{i % 7},a", header="country,x,label")
    read(content)
    assert "If NA is a name, add --category 1" in caplog.text
    rows = read(content, category=("country",))
    assert ("country", "NA") in Driver().send(*(row.value for row in rows)).columns


@pytest.mark.parametrize(
    "cell",
    [
        lambda i: i * 37 % 101,
        lambda i: 3 * i,
        lambda i: i % 3,
        lambda i: f"r{i}",
        lambda i: 1_767_139_200 + 4_000 * i,
    ],
    ids=["scattered", "rising", "repeating", "text", "epoch"],
)
def test_a_times_name_does_not_change_what_is_learned(cell):
    def learned(name):
        content = many(
            lambda i: f"{cell(i)},{i % 7},{'ab'[i % 2] * (i < 40)}", 60, f"{name},x,label"
        )
        return [
            (list(r.event.features.values()), r.event.ts, r.event.id is None) for r in read(content)
        ]

    assert learned("plain") == learned("timestamp")


@pytest.mark.parametrize(("name", "hint"), [("row_no", "--ignore"), ("date", "not read as times")])
def test_a_name_that_suggests_no_feature_gets_a_warning(name, hint, caplog):
    assert column([str(46_000 + i * 37 % 101) for i in range(60)], name)
    assert hint in caplog.text


def test_a_column_that_may_be_an_id_is_left_to_the_stream_unless_it_counts_the_rows():
    cells = [str(2**62 + i * 37 % 101) for i in range(60)]
    assert column(cells, "shop_id") == cells
    assert column(cells, "shop_id", category=("1",)) == list(map(category, cells))
    assert column(sorted(cells), "shop_id") is None
    assert column(["0.5", "7", "2"], "shop_id") == [0.5, 7, 2]


@pytest.mark.parametrize("marker", [r"\N", "<NA>", "None", "-"])
def test_numbers_that_start_after_a_long_run_of_markers_are_numbers(marker):
    content = many(lambda i: f"{i + 0.5 if i > 1100 else marker},{i % 7},a", 1200, "late,x,label")
    values = [row.value for row in read(content)]
    assert Driver().send(*values).stream.schema.types["late"] == "number"


def test_what_a_model_has_stored_wins_over_a_guess():
    stored = StoredColumns({"zip": "category", "count": "number"}, time="sent")
    row = "2020-01-01,2026-03-01,{0}.5,{0},a".format
    first, *_ = read(many(row, header="born,sent,zip,count,label"), stored=lambda _: stored)
    assert first.event.features == {"zip": category("0.5"), "count": 0}
    assert first.event.ts == seconds_of(datetime(2026, 3, 1))


@pytest.mark.parametrize("odd", [None, "1 March 2026", "soon"])
@pytest.mark.parametrize(
    "cell", ["2026-03-01 00:00:00.25", "2026-03-01T02:00+02:00", "20260301", "1772323200250"]
)
def test_a_time_is_read_as_a_stream_would_read_it_whatever_is_beside_it(cell, odd):
    cells = [cell, "", cell, cell, odd or cell]
    rows = read(many(lambda i: f"{cells[i]},{i % 2},a", 5, "sent,x,label"))
    assert [row.event.ts for row in rows] == list(map(parse_time, cells))


def test_unlabelled_rows_wait_only_where_labels_are_expected():
    content = many(lambda i: f"r{i},{i % 7},{'a' * (i < 50)}", header="id,x,label")
    for expects_labels, waiting in (False, 0), (True, 10):
        rows = read(content, expects_labels=expects_labels)
        assert Driver().send(*(row.value for row in rows)).waiting == waiting


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H:%M", "%b %d, %Y %H:%M:%S"]
)
def test_dates_are_read_in_the_order_that_the_column_shows(form):
    moments = [datetime(2026, 1, 2) + timedelta(hours=13 * i) for i in range(40)]
    rows = read(many(lambda i: f"{moments[i]:{form}};{i % 7};a", 40, "sent;x;label"))
    assert [row.event.ts for row in rows] == list(map(seconds_of, moments))


def test_columns_of_one_name_are_told_apart(caplog):
    assert events("a,a,a_2,label\n1,2,3,x\n") == [({"a": 1, "a_3": 2, "a_2": 3}, "x")]
    assert "Column 2 is also named 'a'" in caplog.text


@pytest.mark.parametrize("last", [lambda i: f"note {i % 30}", lambda i: 40 + i % 15])
def test_an_unlikely_label_is_asked_for_if_another_column_is_likelier(last):
    with pytest.raises(SourceError, match="--label COLUMN; it may be 'state'"):
        read(many(lambda i: f"{i % 31}.5,{'ab'[i % 2]},{last(i)}", 200, "x,state,last"))
    assert len(read(many(lambda i: f"{i % 31}.5,{last(i)}", 200, "x,last"))) == 200


@pytest.mark.parametrize(
    ("cell", "leaks"),
    [
        (lambda i, bad: "yes" if bad else "no", True),
        (lambda i, bad: i + 0.5 if bad else 0, True),
        (lambda i, bad: f"2026-01-{i % 28 + 1:02}" if bad else "", True),
        (lambda i, bad: bad + i / 1000, True),
        (lambda i, bad: "yes" if bad or i % 7 == 0 else "no", False),
        (lambda i, bad: f"shop {i % 101}", False),
    ],
    ids=["flag", "refund", "date", "score", "telling", "rare values"],
)
def test_a_column_that_gives_the_label_away_is_named(cell, leaks, caplog):
    read(many(lambda i: f"{cell(i, i % 10 == 0)},{i % 7},{i % 10 == 0}", 200, "after,x,label"))
    assert ("column 'after' alone gives the label away" in caplog.text) == leaks
