"""All that a stream holds, in a form that doesn't depend on when it was stored."""

from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.stream import Stream


def contents(stream: Stream) -> object:
    """Waiting events are listed, as their division into segments follows the checkpoints."""
    join = stream.join
    place = stream.key, stream.is_paused
    return saved_model(stream), place, join.state(), list(join.waiting), join.learned.by_key()
