"""Formats that say what their values are."""

import io
from datetime import datetime

import fastavro
import openpyxl
import pyarrow.parquet
import pytest

from granulo.producers.source import Damaged, SourceError
from tests.support.formats import avro_record
from tests.support.processing import Driver
from tests.support.tables import events, read

CODES = ["NA", "007", "7", "1.5"]
RECORDS = [{"code": code, "label": "a"} for code in CODES]


def arff(kind, *lines):
    header = f"@relation r\n@attribute code {kind}\n@attribute label {{a, b}} % the class\n@data\n"
    return header + "\n".join(lines)


def workbook(*rows):
    book = openpyxl.Workbook()
    book.active.append(["Exported by", "Sales"])
    sheet = book.create_sheet("Orders")
    for row in rows:
        sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), content := io.BytesIO())
    return content.getvalue()


def avro():
    fastavro.writer(content := io.BytesIO(), avro_record(code="string", label="string"), RECORDS)
    return content.getvalue()


WITH_CODES = {
    "arff": lambda: arff("string", *(f"{code},a" for code in CODES)),
    "xlsx": lambda: workbook(["code", "label"], *([code, "a"] for code in CODES)),
    "parquet": parquet,
    "avro": avro,
}


@pytest.mark.parametrize("suffix", WITH_CODES)
def test_what_a_format_declares_as_text_stays_text(suffix, caplog):
    rows = read(WITH_CODES[suffix](), f"data.{suffix}")
    assert Driver().send(*(row.value for row in rows)).columns == [("code", c) for c in CODES]
    assert "--set features.code=number" in caplog.text


@pytest.mark.parametrize(
    ("kind", "line", "value"),
    [
        ("integer", "0.5,b", 0.5),
        ("numeric [0,1]", "0.5,b", 0.5),
        ("real", "0.5,b % it's checked", 0.5),
        ("real", "0.5,b, {2}", 0.5),
        ("real", "{0 0.5, 1 b}, {2.5} % both", 0.5),
        ("string", "'a % b',b%", "a % b"),
        ("{5%,10%}", "10%,b", "10%"),
    ],
)
def test_arff_is_read_in_the_forms_that_weka_takes(kind, line, value):
    assert events(arff(kind, line), "data.arff") == [({"code": value}, "b")]


def test_a_damaged_arff_row_with_a_percentage_costs_only_itself():
    _, damaged = read(arff("string", "x,a", "5%,b,b"), "data.arff")
    assert "5%,b,b" in damaged.reason


@pytest.mark.parametrize("name", ["data.svm", "data.txt"])
def test_svmlight_has_zeros_where_a_feature_is_left_out(name):
    first, damaged, last = read("# note\n+1 qid:3 1:0.5 # why\n\n-1 1:x\n-1 1:2 70:-3e2\n", name)
    assert (first.line, first.event.features, first.event.label) == (2, {"x1": 0.5, "x70": 0}, "1")
    assert (last.line, last.event.features, last.event.label) == (5, {"x1": 2, "x70": -300}, "-1")
    assert isinstance(damaged, Damaged)


def test_a_sheet_is_read_as_a_table_below_its_title():
    day = datetime(2026, 1, 5, 10)
    header = [None, "sent", "amount", "gift", "state", "note"]
    data = [None, day, 1.234, True, "ok", "new"], [None, day, "NA", False, 1]
    rows = read(workbook(["Orders"], [], header, *data), "data.xlsx", label="state")
    assert [(row.line, row.event.features, row.event.label, row.event.ts) for row in rows] == [
        (4, {"amount": 1.234, "gift": "true", "note": "new"}, "ok", 1767607200),
        (5, {"amount": None, "gift": "false", "note": None}, "1", 1767607200),
    ]


def test_amounts_that_a_sheet_holds_as_text_are_numbers():
    content = workbook(["amount", "label"], *([f"{i},5 €", "a"] for i in range(30)))
    assert events(content, "data.xlsx")[2] == ({"amount": 2.5}, "a")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("a,label\n1,x\n", "data.xlsx", "can't be read as an Excel workbook"),
        ("1,2 1:5\n", "data.svm", "one class"),
        ("1 2:5 1:5\n", "data.svm", "sorted and unique"),
    ],
)
def test_a_file_that_is_not_of_its_format_gets_a_message(content, name, message):
    with pytest.raises(SourceError, match=message):
        read(content, name)
