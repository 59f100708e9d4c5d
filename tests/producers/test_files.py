"""Files as people save them."""

import bz2
import gzip
import io
import logging
import os
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import pyarrow.parquet
import pytest

from granulo.producers.opening import SourceOptions
from granulo.producers.source import Damaged, SourceError, TableOptions
from tests.support.processing import Driver
from tests.support.tables import (
    UNREADABLE,
    category,
    events,
    many,
    opened,
    read,
)

HEADER = ["temp", "load", "line", "state"]
ROWS = [
    ["71.3", "1200.5", "Zoë", "ok"],
    ["68.25", "", "B", "fault"],
    ["-0.5", "900", "B", "ok"],
    ["65.1", "1800.75", "Zoë", "ok"],
]
EXPECTED = [
    ({"temp": 71.3, "load": 1200.5, "line": "Zoë"}, "ok"),
    ({"temp": 68.25, "load": None, "line": "B"}, "fault"),
    ({"temp": -0.5, "load": 900, "line": "B"}, "ok"),
    ({"temp": 65.1, "load": 1800.75, "line": "Zoë"}, "ok"),
]


def table(rows=(HEADER, *ROWS), separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


CLEAN = table()


def with_column(name, cells):
    return table([[cell, *row] for cell, row in zip([name, *cells], [HEADER, *ROWS], strict=True)])


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": table(separator="\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "spaces after commas": table(separator=", "),
    "decimal commas": table(separator=";").replace(".", ","),
    "thousands": table(separator=";")
    .replace(".", ",")
    .replace("1200", "1.200")
    .replace("1800", "1 800"),
    "quoted": table([[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)]),
    "whitespace": table(separator=" \t ").replace("68.25 \t ", "68.25 ?"),
    "title": "Press 4, week 12\n\n" + CLEAN,
    "padded title": "Press 4,,,\nExported,2026-01-05,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + table(separator=";"),
    "empty rows": CLEAN.replace("fault\n", "fault\n\n  \n,,,\n") + ",,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row of units": CLEAN.replace("state\n", "state\n°C,kg,,-\n"),
    "question mark": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "index column": with_column("", "0123"),
    "id column": with_column("order_id", ["907", "908", "909", "910"]),
    "date column": with_column("when", ["2026-01-05 10:00"] * 4),
    "epoch column": with_column("timestamp", ["1767139200"] * 4),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_reads_as_the_clean_file(variant):
    assert events(SAME[variant]) == EXPECTED


def test_accents_far_into_a_plain_file_are_utf8():
    assert events(table([HEADER, *[ROWS[1]] * 10_000, ROWS[0]]))[-1] == EXPECTED[0]


@pytest.mark.parametrize("rows", [ROWS, [["a", "x", "p"], ["b", "x", "e"], ["a", "y", "p"]]])
def test_without_a_header_columns_are_numbered_and_no_row_is_lost(rows):
    result = events(table(rows))
    assert (len(result), next(iter(result[0][0]))) == (len(rows), "x1")


def test_columns_are_chosen_by_name_or_number():
    assert events(CLEAN, label="LINE", ignore=("2", "state"), category=("temp",))[0] == (
        {"temp": category("71.3")},
        "Zoë",
    )
    assert events(CLEAN.replace("line", "Class"))[0][1] == "Zoë"


def test_a_row_without_a_label_has_no_id_unless_the_file_gives_one():
    unlabelled = CLEAN.replace("fault", "?")
    assert [row.event.id for row in read(unlabelled)] == ["1", None, "3", "4"]
    assert [row.event.id for row in read(with_column("ID", "wxyz"))] == list("wxyz")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("1,2,B", "3 cells"),
        ("1,2,B,ok,5", "5 cells"),
        ("temp,load,line,state", "repeats the header"),
        ("Total,2,,", "totals"),
        ("-,-,-,-", "dashes"),
    ],
)
@pytest.mark.parametrize("position", [1, 3])
def test_a_damaged_row_is_reported_with_its_line(damage, reason, position):
    rows = [HEADER, *ROWS]
    rows.insert(position, [damage])
    result = read(table(rows))
    (damaged,) = [row for row in result if isinstance(row, Damaged)]
    assert (damaged.line, len(result)) == (position + 1, 5)
    assert reason in damaged.reason


@pytest.mark.parametrize("cell", ["ERR", "inf", "1_000"])
def test_one_cell_that_is_no_number_is_unreadable_and_its_row_is_kept(cell, caplog):
    rows = events(table([HEADER, *ROWS, [cell, "2", "B", "ok"]]))
    assert rows == [*EXPECTED, ({"temp": UNREADABLE, "load": 2, "line": "B"}, "ok")]
    assert f"Line 6: column 'temp' holds {cell!r}" in caplog.text


def test_a_category_that_looks_like_a_measurement_stays_one_on_a_topic():
    rows = read(CLEAN, category=("temp",))
    assert Driver().send(*(row.value for row in rows)).stream.schema.types["temp"] == "category"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,b,label\n", "no rows of data"),
        ("just some words".replace(" ", "\n"), "no table was found"),
        ("a,b\n" + "".join(f"x,{i}.5\n" for i in range(30)), "--label COLUMN"),
        ("label,class,x\na,b,1\n", "--label COLUMN"),
        ("a;label\n1,234;x\n5,678;y\n", "--decimal"),
        ("a,label,label\n1,x,x\n", "could be the label"),
        ("a,label\n1,x\n2,x\n3,y\nB,y\nC,y\n", "--category"),
        (gzip.compress(CLEAN.encode() * 50)[:-20], "can't be read"),
        (b"\x28\xb5\x2f\xfd" + bytes(range(200)), "can't be read"),
        ('[{"features": [1]},', "starts as a JSON array"),
        ('{\n  "features": [1]\n}\n', "an event a line"),
    ],
)
def test_where_a_guess_could_be_wrong_it_says_what_settles_it(content, message):
    with pytest.raises(SourceError, match=message) as error:
        read(content)
    assert str(error.value).startswith("data.")


def test_json_lines_go_to_the_processor_as_they_are():
    content = b'\xef\xbb\xbf{"features": [1]}\r\n\n{"features": "\xff"}\n{'
    expected = [(1, b'{"features": [1]}'), (3, b'{"features": "\xff"}'), (4, b"{")]
    assert [row[:2] for row in read(gzip.compress(content), "events.jsonl.gz")] == expected


def test_a_file_sorted_by_class_is_pointed_out_unless_shuffled(caplog):
    with caplog.at_level(logging.WARNING):
        shuffled = list(opened("uci:iris", SourceOptions(shuffle=1)))
        assert not caplog.text
        assert sorted(shuffled, key=lambda row: row.line) == list(opened("uci:iris"))
    assert "sorted by class" in caplog.text


ARFF = """% a comment
@RELATION presses
@attribute 'oil temp'\tREAL
@attribute when date "yyyy-MM-dd"
@attribute line {None, 'a,b', NA, 7}
@attribute state {ok, fault}

@DATA
71.5,2026-01-05,None,ok,

?,2026-01-06,'a,b',fault
1,2026-01-07,undeclared,ok
2,2026-01-08,NA,ok
{1 2026-01-09, 2 7}
"""


def test_in_arff_only_a_question_mark_is_missing():
    rows = read(ARFF, "data.arff")
    assert [row.line for row in rows if isinstance(row, Damaged)] == [12]
    assert [
        (*row.event.features.values(), row.event.label) for row in rows if hasattr(row, "event")
    ] == [
        (71.5, category("None"), "ok"),
        (None, "a,b", "fault"),
        (2, category("NA"), "ok"),
        (0, "7", "ok"),
    ]


def test_parquet_reads_as_the_clean_file():
    records = [
        {"when": datetime(2026, 1, 5), "vector": [1.5, 2, 3], "uuid": uuid4()}
        | f
        | {"state": label, "__index_level_0__": 7}
        for f, label in EXPECTED
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), "made.parquet")
    content = Path("made.parquet").read_bytes()
    assert events(content, "data.parquet") == EXPECTED
    with pytest.raises(SourceError, match="can't be read as Parquet"):
        read(content[:-9], "data.parquet")


def test_a_time_column_gives_the_events_their_time():
    assert read(SAME["date column"])[0].event.ts == 1767607200
    assert read(with_column("ts", ["1767607200000"] * 4))[0].event.ts == 1767607200
    assert read(with_column("when", ["01/02/2026"] * 4))[0].event.ts is None


def test_a_line_in_another_encoding_loses_only_some_letters(caplog):
    *rows, odd, _ = read(table([HEADER, *ROWS * 2000]).encode() + b"1,2,Zo\xeb,ok\n1,2,B,ok")
    assert (len(rows), odd.event.features["line"]) == (8000, "Zo\ufffd")
    assert "Line 8002: its encoding differs" in caplog.text


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("CustomerID", lambda i: i * 37),
        ("No", lambda i: i + (i > 9)),
        ("day", lambda i: 20260101 + i % 28),
        ("day", lambda i: f"Jan {i % 28 + 1} 2026"),
    ],
)
def test_ids_and_dates_are_no_features_and_events_keep_ids_of_their_own(name, cell):
    rows = read(many(lambda i: f"{cell(i)},{i % 7},a", header=f"{name},x,label"))
    assert [(row.event.id, list(row.event.features)) for row in rows] == [
        (str(i + 1), ["x"]) for i in range(60)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (many(lambda i: f"{i if i % 3 else '<5'},a", 90), "--category"),
        (many(lambda i: f"{i % 7},{i % 70}", 500, "x,age"), "--label"),
        (many(lambda i: f"{i % 7},{i % 5},{'ab'[i % 2]}", header="400,410,species"), "--header"),
    ],
    ids=range(3),
)
def test_a_column_or_header_in_disguise_stops_the_reading(content, message):
    with pytest.raises(SourceError, match=message):
        read(content)


@pytest.mark.parametrize(
    "row", [lambda i: f"{i % 7},{i % 5},a,", lambda i: f"r{i},{i % 7},{i % 5},a"]
)
def test_a_header_may_be_a_cell_short(row):
    assert events(many(row, header="x,y,kind"))[8] == ({"x": 1, "y": 3}, "a")


def test_a_class_called_na_is_pointed_out_and_can_be_kept(caplog):
    content = many(lambda i: f"{i % 7},{('NA', 'EU')[i % 2]}")
    assert {label for _, label in events(content)} == {None, "EU"}
    assert "--category 2" in caplog.text
    assert {label for _, label in events(content, category=("2",))} == {"NA", "EU"}


def test_separators_may_end_the_lines_of_a_table_with_no_header():
    assert events(table(ROWS).replace("\n", ",,\n")) == events(table(ROWS))


def test_a_row_of_totals_is_no_event():
    *rows, totals = read(SAME["date column"] + "Total,204.15,3901.25,,\n")
    assert (len(rows), totals) == (4, (6, "it is a row of totals"))


def test_a_named_label_that_holds_measurements_is_pointed_out(caplog):
    read(many(lambda i: f"{i % 7},{i}.5", header="x,target"))
    assert "'target', doesn't look like a class" in caplog.text


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, held in files.items():
            archive.writestr(name, held)
    return content.getvalue()


def test_a_zip_is_read_if_it_holds_one_file():
    assert events(zipped(**{"data.csv": CLEAN, "__MACOSX/._data.csv": ""}), "a.zip") == EXPECTED
    with pytest.raises(SourceError, match="holds 2 files"):
        read(zipped(train=CLEAN, test=CLEAN), "a.zip")


def test_a_spreadsheet_or_an_archive_is_never_taken_for_text():
    tar = tarfile.TarInfo("data.csv").tobuf() + CLEAN.encode()
    for name, content in {"a.ods": zipped(sheet=CLEAN), "a.tar.gz": gzip.compress(tar)}.items():
        with pytest.raises(SourceError, match="not text"):
            read(content, name)


def test_the_format_comes_from_the_last_suffix_that_names_one_or_from_the_content():
    assert events(CLEAN, "orders.json.csv") == events(CLEAN, "orders.parquet.CSV") == EXPECTED
    assert read(ARFF, "data") == read(ARFF, "data.arff")


@pytest.mark.parametrize("gap", ["", " ", "\n  "])
def test_a_json_array_gives_its_items(gap):
    items = ['{"features": [1]}', '{"features":\n[2]}']
    rows = read(f"[{gap}{items[0]},{gap}{items[1]}{gap}]", "data")
    assert [(row.line, row.event.decode()) for row in rows] == list(enumerate(items, start=1))


@pytest.mark.parametrize("first", ["{", "[]", "["])
def test_a_damaged_first_line_costs_no_other_event(first):
    rows = read(f'{first}\n[]\n{{"features": [1]}}\n', "events.jsonl")
    assert [row.event for row in rows] == [first.encode(), b"[]", b'{"features": [1]}']


def test_an_event_on_a_live_pipe_is_read_without_waiting_for_more():
    os.mkfifo("live")
    with ThreadPoolExecutor() as pool, Path("live").open("r+b", buffering=0) as pipe:
        pipe.write(b'{"features": [1]}\n')
        first = pool.submit(lambda: next(opened("live")))
        assert first.result(timeout=10).event == b'{"features": [1]}'


def test_the_time_is_a_clear_column_of_times_unless_another_is_named():
    days = "".join(f"0{d}/02/2026,2026-03-0{d} 09:30,1{d}:15,{d % 3},a\n" for d in range(1, 10))
    Path("t.csv").write_text("born,sent,clock,x,label\n" + days)

    def first_time(**options):
        return next(opened("t.csv", SourceOptions(TableOptions(**options)))).event.ts

    assert (first_time(), first_time(time="clock")) == (1_772_357_400, 11.25 * 3600)
    with pytest.raises(SourceError, match="'born' can't be the time, as it holds '01/02/2026'"):
        first_time(time="born")


def test_a_time_that_could_be_read_in_two_ways_is_left_out_with_a_warning(caplog):
    Path("t.csv").write_text("sent,x,label\n01/02/2026 09:30,1,a\n02/02/2026 09:30,2,b\n")
    assert next(opened("t.csv")).event.ts is None
    assert "hour and weekday of column 'sent' are not learned" in caplog.text
