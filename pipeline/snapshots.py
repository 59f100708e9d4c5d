"""A stream as bytes, and back.

A snapshot has named parts: `main`, which is a JSON document and plain arrays in the safetensors
layout, and a page for each group of waiting events. A model saved to a file is a `main` part alone.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import safetensors.numpy

from pipeline.envelope import UnreadableStateError, seal, unseal
from pipeline.panel import Panel
from pipeline.quota import Quota
from pipeline.settings import Budgets, ProcessorSettings
from pipeline.stream import Stream
from pipeline.waiting import WaitingRoom

MAIN = "main"


def changed_parts(stream: Stream) -> dict[str, bytes | None]:
    """The parts that may differ since the last call; None for one that no longer exists."""
    main = _main(stream, {"last_offset": stream.last_offset, "waiting": stream.waiting.document()})
    pages = stream.waiting.take_changed_pages()
    return {MAIN: main} | {_page(number): page and seal(page) for number, page in pages.items()}


def part_names(stream: Stream) -> list[str]:
    """All the parts that may have been stored."""
    return [MAIN, *map(_page, stream.waiting.page_numbers())]


def saved_model(stream: Stream) -> bytes:
    """What the stream has learned, without what ties it to a place in a topic."""
    return _main(stream, {"last_offset": -1, "waiting": WaitingRoom(Budgets()).document()})


def restore_stream(
    name: str, partition: int, parts: Mapping[str, bytes], settings: ProcessorSettings, quota: Quota
) -> Stream:
    try:
        arrays = safetensors.numpy.load(unseal(parts[MAIN]))
        document = orjson.loads(arrays["document"].tobytes())
        stream = Stream(name, partition, settings, quota, Panel.restored(document["panel"], arrays))
        stream.events, stream.last_offset = document["events"], document["last_offset"]
        stream.classes = {label: index for index, label in enumerate(document["classes"])}
        stream.space.restore(document["space"])
        pages = (unseal(page) for part, page in parts.items() if part != MAIN)
        stream.waiting.restore(document["waiting"], pages)
    except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise UnreadableStateError(f"its contents are not as expected ({error!r})") from error
    stream.measure()
    return stream


def _main(stream: Stream, place: dict[str, Any]) -> bytes:
    document = place | {
        "events": stream.events,
        "classes": list(stream.classes),
        "space": stream.space.document(),
        "panel": stream.panel.document(),
    }
    arrays = {name: np.asarray(array, order="C") for name, array in stream.panel.state().items()}
    arrays["document"] = np.frombuffer(orjson.dumps(document), np.uint8)
    return seal(safetensors.numpy.save(arrays))


def _page(number: int) -> str:
    return f"waiting{number}"
