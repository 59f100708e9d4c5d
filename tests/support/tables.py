"""Writing a small file, and reading it as a source."""

from pathlib import Path

from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import TableOptions


def read(content, name="data.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(open_source(name, SourceOptions(TableOptions(**options))).rows)


def events(content, name="data.csv", **options):
    return [(row.event.features, row.event.label) for row in read(content, name, **options)]


def many(template, count=60, header="x,label"):
    return header + "\n" + "".join(template(i) + "\n" for i in range(count))
