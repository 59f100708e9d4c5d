"""Filling aiokafka's batches by hand, several times quicker than a send for each record."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from granulo.pipeline.inputs.wire import Headers

Entry = tuple[bytes | None, bytes | None] | tuple[bytes | None, bytes | None, Headers]


def as_batches(producer: Any, entries: Iterable[Entry]) -> Iterator[Any]:
    """They get the present time: an old one would have them deleted, and a future one refused."""
    batch, now, no_headers = producer.create_batch(), int(time.time() * 1000), list[Any]()
    for entry in entries:
        key, value, headers = entry[0], entry[1], entry[2] if len(entry) == 3 else no_headers
        if batch.append(key=key, value=value, timestamp=now, headers=headers) is None:
            yield batch
            batch = producer.create_batch()  # an empty one takes any record
            batch.append(key=key, value=value, timestamp=now, headers=headers)
    if batch.record_count():
        yield batch
