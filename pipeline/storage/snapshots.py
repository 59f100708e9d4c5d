"""A stream as bytes, and back.

A snapshot has named parts: `main`, which is a JSON document and plain arrays in MessagePack, and a
page for each group of waiting events. A model saved to a file is a `main` part alone.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import orjson

from granulo.pipeline.labels.join import WaitingRoom
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import Budgets, ProcessorSettings
from granulo.pipeline.storage.envelope import UnreadableStateError, seal, unseal
from granulo.pipeline.stream import Stream

MAIN = "main"

PackedArray = tuple[str, tuple[int, ...], bytes]  # numpy's name for its type, its shape, its data
Main = tuple[bytes, dict[str, PackedArray]]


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
        text, packed = msgspec.msgpack.decode(unseal(parts[MAIN]), type=Main)
        document = orjson.loads(text)
        arrays = {
            k: np.frombuffer(data, dtype).reshape(shape)
            for k, (dtype, shape, data) in packed.items()
        }
        stream = Stream(
            name, partition, settings, quota, ModelSet.restored(document["panel"], arrays)
        )
        stream.events, stream.last_offset = document["events"], document["last_offset"]
        stream.classes = {label: index for index, label in enumerate(document["classes"])}
        stream.space.restore(document["space"])
        pages = (unseal(page) for part, page in parts.items() if part != MAIN)
        stream.waiting.restore(document["waiting"], pages)
    except (KeyError, TypeError, ValueError) as error:
        raise UnreadableStateError(f"its contents are not as expected ({error!r})") from error
    stream.measure()
    return stream


def _main(stream: Stream, place: dict[str, Any]) -> bytes:
    document = place | {
        "events": stream.events,
        "classes": list(stream.classes),
        "space": stream.space.document(),
        "panel": stream.models.document(),
    }
    arrays = stream.models.state().items()
    main: Main = orjson.dumps(document), {k: (a.dtype.str, a.shape, a.tobytes()) for k, a in arrays}
    return seal(msgspec.msgpack.encode(main))


def _page(number: int) -> str:
    return f"waiting{number}"
