"""A stream as bytes, and back.

A snapshot has named parts: `main`, which is a JSON document and plain arrays in the safetensors
layout, and a page for each group of waiting events.
"""

from collections.abc import Mapping

import numpy as np
import orjson
import safetensors.numpy

from pipeline.envelope import UnreadableStateError, seal, unseal
from pipeline.panel import Panel
from pipeline.quota import Quota
from pipeline.settings import ProcessorSettings
from pipeline.stream import Stream

MAIN = "main"


def changed_parts(stream: Stream) -> dict[str, bytes | None]:
    """The parts that may differ since the last call; None for one that no longer exists."""
    document = {
        "events": stream.events,
        "last_offset": stream.last_offset,
        "classes": list(stream.classes),
        "space": stream.space.document(),
        "waiting": stream.waiting.document(),
        "models": stream.panel.document(),
    }
    arrays = {name: np.asarray(array, order="C") for name, array in stream.panel.state().items()}
    arrays["document"] = np.frombuffer(orjson.dumps(document), np.uint8)
    pages = stream.waiting.take_changed_pages()
    return {MAIN: seal(safetensors.numpy.save(arrays))} | {
        f"waiting{number}": page and seal(page) for number, page in pages.items()
    }


def restore_stream(
    name: str, partition: int, parts: Mapping[str, bytes], settings: ProcessorSettings, quota: Quota
) -> Stream:
    try:
        arrays = safetensors.numpy.load(unseal(parts[MAIN]))
        document = orjson.loads(arrays["document"].tobytes())
        stream = Stream(
            name, partition, settings, quota, Panel.restored(document["models"], arrays)
        )
        stream.events, stream.last_offset = document["events"], document["last_offset"]
        stream.classes = {label: index for index, label in enumerate(document["classes"])}
        stream.space.restore(document["space"])
        pages = (unseal(page) for part, page in parts.items() if part != MAIN)
        stream.waiting.restore(document["waiting"], pages)
    except (KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise UnreadableStateError(f"its contents are not as expected ({error!r})") from error
    stream.recount()
    return stream
