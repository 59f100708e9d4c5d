"""All that a stream holds, in a form that doesn't depend on when it was stored."""

import msgspec
import numpy as np

from granulo.pipeline.labels.segments import Contents
from granulo.pipeline.labels.store import EARLY
from granulo.pipeline.storage.snapshots import place_of, saved_model
from granulo.pipeline.stream import Stream


def contents(stream: Stream) -> object:
    """Events are listed, as their division into segments follows the checkpoints."""
    store = stream.join.store
    events = store.events.of(np.flatnonzero(store.is_kept() & (store.heads["state"] != EARLY)))
    rows = np.arange(len(events.heads)).repeat(events.heads["size"])
    cells = events.cells[np.lexsort((events.cells["column"], rows))]
    early = store.heads[["key", "number", "sent_at"]][store.slots(EARLY)].tolist()
    place = place_of(
        stream, Contents([], early, int(store.counts.learned), int(store.counts.forgotten))
    )
    arrays = [array.tobytes() for array in (events.heads, cells, *events.answers)]
    return saved_model(stream), msgspec.msgpack.encode(place), arrays
