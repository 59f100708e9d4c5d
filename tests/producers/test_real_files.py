"""Tables as other programs export them, and as they come to be after some years."""

import json
import zipfile
import zlib
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path
from random import Random

import fastavro
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from granulo.pipeline.inputs.meanings import seconds_of
from granulo.producers.opening import SourceOptions
from granulo.producers.source import SourceError, StoredColumns
from tests.support.tables import UNREADABLE, events, many, opened, read

START = datetime(2026, 1, 1)


def moment(i, minutes=47):
    return START + timedelta(minutes=minutes * i)


def times(content, **options):
    return [row.event.ts for row in read(content, **options)]


def expected_times(count, minutes=47):
    return [seconds_of(moment(i, minutes)) for i in range(count)]


def features(name):
    return [row.event.features for row in opened(name)]


def test_a_row_is_kept_however_many_of_its_cells_are_unreadable():
    rows = events(many(lambda i: "inf,ERR,a" if i == 9 else f"{i}.5,{i % 7},a", header="x,y,label"))
    assert (len(rows), rows[9]) == (60, ({"x": UNREADABLE, "y": UNREADABLE}, "a"))


@pytest.mark.parametrize("header", [",x,label", "\ufeffrow,x,label"])
def test_the_header_of_a_second_file_is_no_event(header):
    rows = read(many(lambda i: f"{i},{i % 7},a", header=header) * 2)
    assert (len(rows), rows[60]) == (121, (62, "it repeats the header"))


@pytest.mark.parametrize("marker", ["-", "None", "inf", "-Infinity", "#DIV/0!", "unknown", "n.a."])
@pytest.mark.parametrize("share", [1, 7])
@pytest.mark.parametrize("unit", ["", " kg"])
def test_a_marker_among_numbers_leaves_them_numbers(marker, share, unit):
    if unit and marker in ("unknown", "n.a."):
        unit = " %"
    rows = events(many(lambda i: f"{marker if i % 10 < share else f'{i}.5{unit}'},a", 200))
    assert [x["x"] or None for x, _ in rows] == [
        None if i % 10 < share else i + 0.5 for i in range(200)
    ]


@pytest.mark.parametrize("form", ["4.2.{}", "10.12.{}", "2024.1.{}", "10-12-{}"])
def test_versions_and_sizes_are_no_times(form):
    cells = [form.format(10 + i // 6) for i in range(60)]
    rows = read(many(lambda i: f"{cells[i]},{i % 7},a", header="app,x,label"))
    assert [(row.event.ts, row.event.features["app"]) for row in rows] == [(None, c) for c in cells]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d,%H:%M:%S", "%d/%m/%Y,%I:%M %p", "%H:%M,%Y%m%d", "%d.%m.%y,%H:%M"]
)
@pytest.mark.parametrize("options", [{}, {"stored": lambda _: StoredColumns({"x": "number"})}])
def test_a_date_and_a_time_of_day_are_one_time(form, options):
    content = many(lambda i: f"{moment(i):{form}},{i % 7},a", 600, "one,two,x,label")
    assert times(content, **options) == expected_times(600)
    assert list(events(content)[0][0]) == ["x"]


@pytest.mark.parametrize(
    "options", [{"time": "day+left"}, {"stored": lambda _: StoredColumns(time="day+left")}]
)
def test_two_columns_can_be_named_as_the_time(options):
    row = "{0:%Y-%m-%d},{0:%H:%M},08:15,{1},a".format
    content = many(lambda i: row(moment(i), i % 7), header="day,came,left,x,label")
    assert times(content, time="day") == expected_times(60)
    assert times(content, **options)[1] == seconds_of(START) + 8.25 * 3600


@pytest.mark.parametrize(
    "other",
    [
        lambda i: moment(i) - timedelta(hours=Random(i).randrange(9000)),
        lambda i: moment(i) + timedelta(hours=Random(i).randrange(20)),
        lambda i: moment(i) + timedelta(hours=1),
        lambda i: moment(9000),
        lambda i: moment(i).date(),
        lambda i: 1_500_000_000 + i,
    ],
    ids=["joined", "closed", "due", "exported", "day", "order number"],
)
@pytest.mark.parametrize("order", ["{0},{1}", "{1},{0}"])
def test_the_time_is_the_column_that_follows_the_rows_wherever_it_is(other, order):
    content = many(lambda i: f"{order.format(moment(i), other(i))},{i % 7},a", 200, "a,b,x,label")
    assert times(content) == expected_times(200)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d/%m/%y %H:%M"])
def test_later_rows_settle_which_part_is_the_day(form):
    content = many(lambda i: f"{moment(i, 1):{form}},{i % 7},a", 20_000, "when,x,label")
    assert times(content) == expected_times(20_000, 1)


def test_an_option_settles_dates_that_no_row_does():
    content = many(lambda i: f"{moment(i):%d/%m/%Y %H:%M},{i % 7},a", header="when,x,label")
    with pytest.raises(SourceError, match="--date-order"):
        read(content, time="when")
    assert times(content, date_order="day") == expected_times(60)


def test_a_time_that_cannot_be_read_is_named(caplog):
    read(many(lambda i: f"{'soon' if i == 8 else moment(i)},{i % 7},a", header="when,x,label"))
    assert "Line 10: column 'when' holds 'soon', not a time" in caplog.text


def test_a_table_with_the_newest_row_first_is_read_oldest_first():
    Path("t.csv").write_text(many(lambda i: f"{moment(59 - i)},{i % 7},a", header="when,x,label"))
    first = list(opened("t.csv", SourceOptions(limit=5)))
    assert [row.event.ts for row in first] == expected_times(5)
    assert first[0].line == 61


@pytest.mark.parametrize("first_bad", [1200, 60_000])
def test_a_copy_of_the_label_is_named_in_a_sorted_file(first_bad, caplog):
    row = "{0:d},{1},{0}".format
    read(many(lambda i: row(i >= first_bad, i % 7), first_bad + 40, "closed,x,label"))
    assert caplog.text.count("column 'closed' alone gives the label away") == 1


def test_an_entity_with_all_the_early_fraud_is_no_leak(caplog):
    cards = [7 if i % 50 == 0 else 8 + i % 300 for i in range(1000)]
    read(many(lambda i: f"c{cards[i]},{cards[i]},{cards[i] == 7}", 1000, "card,town,label"))
    assert "the label away" not in caplog.text


@pytest.mark.parametrize("blank", ["", "none", "-"])
@pytest.mark.parametrize("reasons", [1, 12])
def test_a_last_column_that_only_one_class_has_is_no_label(blank, reasons):
    def row(i):
        reason = f"r{i % reasons}" if i % 5 == 0 and i % 35 else blank
        return f"{i % 31}.5,{i % 5 == 0},{'xy'[i % 2]},{reason}"

    with pytest.raises(SourceError, match="--label COLUMN; it may be 'Churn Label'"):
        read(many(row, 300, "x,Churn Label,plan,Reason"))


def test_a_last_column_that_some_rows_lack_is_still_the_label():
    content = many(lambda i: f"{'xy'[i % 2]},{'ab'[i % 7 > 3] * (i % 3 == 0)}", 300, "plan,state")
    assert {label for _, label in events(content)} == {"a", "b", None}


def test_a_folder_of_parts_is_one_table():
    for number in range(12):
        Path(folder := f"out/region={'AB'[number > 5]}").mkdir(parents=True, exist_ok=True)
        part = pd.DataFrame({"x": [number + 0.5 if number else 0], "state": ["ok"]})
        part.to_parquet(f"{folder}/part-{number}.parquet")
    Path("out/_SUCCESS").touch()
    assert features("out") == [{"region": "AB"[n > 5], "x": n and n + 0.5} for n in range(12)]
    Path("out/_delta_log").mkdir()
    with pytest.raises(SourceError, match="Delta"):
        features("out")


@pytest.mark.parametrize(
    "content",
    [
        "#path\tconn\n#fields\tx\ty\tkind\n#types\tcount\tcount\tstring\n1\t2\ta\n4\t3\tb\n#close\t9\n",
        "#Version: 1.0\n#Fields: x y kind\n1 2 a\n#Fields: x y kind\n4 3 b\n",
        "# x y kind\n1 2 a\n4 3 b\n",
    ],
    ids=["Zeek", "W3C", "numpy"],
)
def test_a_header_in_a_comment_names_the_columns(content):
    assert events(content, "conn.log") == [({"x": 1, "y": 2}, "a"), ({"x": 4, "y": 3}, "b")]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_that_holds_a_whole_table_is_named(orient):
    frame = pd.DataFrame({"x": [1, 2, 3], "label": list("aba")})
    with pytest.raises(SourceError, match='orient="records", lines=True'):
        read(frame.to_json(orient=orient), "t.json")


def test_events_that_only_look_like_a_table_are_read():
    line = json.dumps({"buyer": {"age": 3, "town": "A"}, "seller": {"age": 4, "town": "B"}})
    assert len(read(f"{line}\n{line}\n", "t.jsonl")) == 2


@pytest.mark.parametrize(
    "cell",
    [
        "my card {} has not come".format,
        "COFFEE #{}".format,
        "https://example.org/{}".format,
        "2026-03-01 09:30:00 ERROR disk {} is full".format,
        "我的卡还没有收到{}".format,
        lambda i: f"{i} " + "word " * 2000,
    ],
)
def test_free_text_is_passed_on_and_a_row_id_is_not(cell):
    rows = read(many(lambda i: f"ref-{i},{cell(i)},a", header="ref,note,label"))
    assert [(row.event.features, row.event.ts) for row in rows] == [
        ({"note": cell(i).strip()}, None) for i in range(60)
    ]


def test_tags_and_dicts_in_parquet_are_passed_on():
    words = pyarrow.array([[("hi", 2)], None], pyarrow.map_(pyarrow.string(), pyarrow.int64()))
    columns = {"words": words, "seen": [{"a": 1}, {"b": 2}], "state": ["x", "y"]}
    pyarrow.parquet.write_table(pyarrow.table(columns | {"tags": [["a", "b"], []]}), "t.parquet")
    assert features("t.parquet") == [
        {"words": {"hi": 2}, "seen": {"a": 1}, "tags": ["a", "b"]},
        {"words": None, "seen": {"b": 2}, "tags": []},
    ]


@pytest.mark.parametrize(("form", "is_named"), [("{}", True), ("{:03}", False)])
def test_whole_numbers_that_are_stored_as_text_are_pointed_out(form, is_named, caplog):
    pd.DataFrame({"n": [form.format(i % 9) for i in range(30)], "label": "a"}).to_parquet("t.pq")
    features("t.pq")
    assert ("add --set features.n=number" in caplog.text) == is_named


def references(count):
    return pyarrow.DictionaryArray.from_arrays([0] * count, ["x" * 900_000])


@pytest.mark.parametrize(
    "notes",
    [
        lambda: references(5000),
        lambda: pyarrow.ListArray.from_arrays([0, 5000], references(5000)),
    ],
    ids=["rows", "one list"],
)
@pytest.mark.parametrize("store_schema", [False, True])
def test_parquet_that_repeats_a_vast_string_is_refused(notes, store_schema):
    table = pyarrow.table({"note": (cells := notes()), "label": ["a"] * len(cells)})
    pyarrow.parquet.write_table(table, "t.parquet", store_schema=store_schema)
    with pytest.raises(SourceError, match="could exhaust memory"):
        features("t.parquet")


def test_one_long_note_in_parquet_costs_no_row():
    notes = ["word " * 180_000, *["a short note"] * 2000]
    pyarrow.parquet.write_table(pyarrow.table({"note": notes, "label": ["a"] * 2001}), "t.parquet")
    assert [x["note"] for x in features("t.parquet")] == [note.strip() for note in notes]


def test_a_sheet_with_a_row_past_the_last_is_refused():
    book = openpyxl.Workbook()
    for row in ["x", "label"], [1, "a"], [2, "b"]:
        book.active.append(row)
    book.save(plain := BytesIO())
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile("t.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<row r="3"', b'<row r="2000000000"'))
    with pytest.raises(SourceError, match="row past 1,048,576"):
        features("t.xlsx")


def long(number):
    fastavro.schemaless_writer(written := BytesIO(), "long", number)
    return written.getvalue()


@pytest.mark.parametrize(
    ("kind", "codec", "count", "data", "message"),
    [
        ({"type": "array", "items": "null"}, "null", 1, lambda: long(2**40) + b"\0", "values"),
        ("null", "null", 2**40, bytes, "exhaust memory"),
        ("long", "deflate", 1, lambda: zlib.compress(bytes(2**26), wbits=-15), "exhaust memory"),
    ],
    ids=["nulls in a list", "empty records", "a vast block"],
)
def test_avro_that_unpacks_without_end_is_refused(kind, codec, count, data, message):
    schema = {"type": "record", "name": "r", "fields": [{"name": "x", "type": kind}]}
    fastavro.writer(file := BytesIO(), schema, [], codec, sync_marker=b"s" * 16)
    with pytest.raises(SourceError, match=message):
        read(file.getvalue() + long(count) + long(len(data())) + data() + b"s" * 16, "t.avro")


@pytest.mark.parametrize("codec", ["deflate", "bzip2", "xz", "zstandard"])
def test_compressed_avro_is_read(codec):
    fields = [{"name": "x", "type": "double"}, {"name": "label", "type": "string"}]
    records = [{"x": i + 0.5, "label": "a"} for i in range(3000)]
    fastavro.writer(
        file := BytesIO(), {"type": "record", "name": "r", "fields": fields}, records, codec
    )
    assert events(file.getvalue(), "t.avro") == [({"x": i + 0.5}, "a") for i in range(3000)]
