"""Quoted cells, and stray quotes, in delimited files."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from granulo.producers.files import text
from granulo.producers.source import SourceError
from tests.support.tables import events, many, read


@pytest.mark.parametrize("note", ["Hi, Bob\nthanks", "\nWhy, then?", "a, b\nc, d\n\ne, f, g"])
def test_a_quoted_text_with_commas_on_every_line_is_one_cell(note):
    notes = [note if i == 30 else f"this is note {i} of all" for i in range(60)]
    rows = read(many(lambda i: f'"{notes[i]}",{"ab"[i % 2]}', header="note,label"))
    assert [row.event.features["note"] for row in rows] == [own.strip() for own in notes]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(("place", "lines"), [(0, 3), (0, 1100), (30, 1100), (30, 150_000)])
def test_quoted_texts_of_any_number_of_lines_are_read_with_any_separator(separator, place, lines):
    notes = [f"Hello,\nmy card {i} is lost\nRegards,\nAnn" for i in range(60)]
    notes[place] = "log line, x\n" * lines + "the end"
    text = many(lambda i: f'"{notes[i]}"{separator}{"ab"[i % 2]}', header=f"note{separator}label")
    assert [row.event.features["note"][:999] for row in read(text)] == [own[:999] for own in notes]


def test_a_long_quoted_text_does_not_make_spaces_the_separator():
    log = '"' + "log line, x\n" * 300 + '"'
    text = many(lambda i: f"low,{log if i == 20 else 'fine'},{'ab'[i % 2]}", header="p,note,label")
    assert [row.event.label for row in read(text)] == ["a", "b"] * 30


@pytest.mark.parametrize("strays", [{10}, {10, 13}, {59}])
@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_stray_quote_stays_in_its_cell(strays, gap):
    rows = read(
        many(
            lambda i: f"{i % 7},{chr(34) * (i in strays)}n,a{gap * (i == 12)}",
            header="x,note,label",
        )
    )
    assert [row.event.features["note"] for row in rows] == [
        '"n' if i in strays else "n" for i in range(60)
    ]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from([*'a1,,"" \t\né\u00a0\x00', '"b"']), max_size=7), max_size=4)
)
def test_odd_lines_are_read_alike_wherever_they_are_and_whatever_else_is_damaged(monkeypatch, odd):
    lines = many(lambda i: f"n{i % 3},{i % 7},a", 1000, "note,x,label")
    lines += "".join("".join(pieces) + ",2,b\n" for pieces in odd) + "n1,3,b\n" * 30
    monkeypatch.setattr(text, "HEAD_BYTES", 2**16)
    whole = read(lines)
    assert read(lines.replace("n2,2,a\n", "n2,2,a,\n", 1)) == whole
    monkeypatch.setattr(text, "HEAD_BYTES", 7000)
    monkeypatch.setattr(text, "PIECE_BYTES", 25)
    assert read(lines) == whole


def test_a_quoted_cell_may_hold_line_breaks_and_be_long():
    address = "1 Main St\nSpringfield, IL" + "." * 200_000
    rows = read(many(lambda i: f'{i % 7},"{address}",a', 3, "x,address,label"))
    assert [(row.line, row.event.features["address"]) for row in rows] == [
        (n, address) for n in (2, 4, 6)
    ]


@pytest.mark.parametrize("item", ['27", black', '27" wide', '27"', 'say "hi"'])
def test_backslashed_quotes_are_named_and_can_be_read(item):
    escaped = item.replace('"', '\\"')
    content = many(lambda i: f'{i % 7},"{escaped if i == 9 else "cable"}",a', header="x,item,label")
    with pytest.raises(SourceError, match="--quotes backslash"):
        read(content)
    assert events(content, quotes="backslash")[9][0]["item"] == item


def test_a_path_that_ends_in_a_backslash_is_no_escape():
    assert events('x,folder,label\n1,"C:\\logs\\",a\n') == [({"x": 1, "folder": "C:\\logs\\"}, "a")]
