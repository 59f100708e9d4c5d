"""The fast path: a decoder made for one stream's usual event, which checks it as it reads.

The usual event has a label, and a plain number for each known feature. Whatever this decoder turns
down takes the general path, which gives the same result for what it accepts.
"""

from collections.abc import Callable
from functools import lru_cache
from types import GenericAlias
from typing import Annotated, Any, Protocol

import msgspec

from pipeline.events import EventId, name_in_list
from pipeline.settings import Limits


class UsualEvent(Protocol):
    features: Any  # a struct or a tuple, in the columns' order
    label: str | int
    id: EventId | None


UsualDecoder = Callable[[bytes], UsualEvent]


@lru_cache(maxsize=256)
def usual_decoder(names: tuple[str, ...], limits: Limits) -> UsualDecoder | None:
    """It raises ValueError for any other record. None if the names need escaping in JSON."""
    number = Annotated[float, msgspec.Meta(ge=-limits.magnitude, le=limits.magnitude)]
    text_id = Annotated[str, msgspec.Meta(min_length=1, max_length=limits.text_length)]
    whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    by_field = {f"column{index}": name for index, name in enumerate(names)}
    try:
        features: Any = _struct([(field, number) for field in by_field], rename=by_field)
    except ValueError:
        return None
    if names == tuple(map(name_in_list, range(len(names)))):
        features |= GenericAlias(tuple, (number,) * len(names))
    fields = [
        ("features", features),
        ("label", str | whole),
        ("id", text_id | whole | None, None),
        ("ts", float | str | None, None),
    ]
    return msgspec.json.Decoder(_struct(fields)).decode


def _struct(fields: list[Any], rename: dict[str, str] | None = None) -> type[Any]:
    return msgspec.defstruct("Usual", fields, rename=rename, forbid_unknown_fields=True, gc=False)
