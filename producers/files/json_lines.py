"""JSON Lines: events as on the topic, one a line. The processor judges each, as it would there."""

from collections.abc import Iterator

from producers.source import Row, Source


def read_json_lines(name: str, lines: Iterator[str]) -> Source:
    rows = (
        Row(number, line.strip().encode(errors="surrogateescape"))
        for number, line in enumerate(lines, start=1)
        if not line.isspace()
    )
    return Source(name, rows, "JSON Lines, an event a line", is_verbatim=True)
