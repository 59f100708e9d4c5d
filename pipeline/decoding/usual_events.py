"""The fast path: a reader made for one stream's features, which checks them in compiled code.

Usual features are known ones, each null, absent or of its type with no quotes or markers. Whatever
this reader turns down takes the general path, which gives the same result for what it accepts.
"""

from collections.abc import Callable
from functools import lru_cache
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, Protocol

import msgspec

from granulo.pipeline.decoding.events import EventId, Features, name_in_list
from granulo.pipeline.features.values import Interval
from granulo.pipeline.settings import FeatureType, Limits

Whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class UsualEvent(Protocol):
    features: Any  # a struct or a tuple
    label: str | int | None
    id: EventId | None


class UsualReader(NamedTuple):
    features_type: Any
    decode: Callable[[bytes], UsualEvent]  # raises ValueError for a record that is not usual

    def check(self, features: Features) -> Any:
        """For features that are decoded already: their struct, or None."""
        try:
            return msgspec.convert(features, self.features_type)
        except ValueError:
            return None


@lru_cache(maxsize=256)
def usual_reader(
    types: tuple[tuple[str, FeatureType | None], ...], limits: Limits
) -> UsualReader | None:
    """It is quickest on keys in this order. None if a name needs escaping in JSON."""
    if len(types) > limits.features:
        return None
    text = Annotated[str, msgspec.Meta(min_length=1, max_length=limits.text_length)]
    number = Annotated[float, msgspec.Meta(ge=-limits.magnitude, le=limits.magnitude)]
    interval = _struct([("low", number), ("high", number)], bases=(Interval,))
    allowed = {
        "number": number | interval | None,
        "category": text | Whole | bool | None,
        None: None,
    }

    names = {f"cell{position}": name for position, (name, _) in enumerate(types)}
    cells = [allowed[feature_type] for _, feature_type in types]
    try:
        named = _struct([(*field, None) for field in zip(names, cells, strict=True)], rename=names)
    except ValueError:
        return None
    is_list = all(name == name_in_list(position) for position, (name, _) in enumerate(types))
    fields = [
        ("features", named | GenericAlias(tuple, tuple(cells)) if is_list and cells else named),
        ("label", text | Whole | None, None),
        ("id", text | Whole | None, None),
        ("ts", float | str | None, None),
    ]
    return UsualReader(named, msgspec.json.Decoder(_struct(fields)).decode)


def _struct(fields: list[Any], **options: Any) -> Any:
    return msgspec.defstruct("Usual", fields, forbid_unknown_fields=True, gc=False, **options)
