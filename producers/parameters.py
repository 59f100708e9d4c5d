"""Sources that take parameters after their name, as in `sea,seed=3,noise=0.2`."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from granulo.producers.source import SourceError

Parameters = TypeVar("Parameters", bound=BaseModel)


def parse_reference(
    scheme: str, reference: str, kind_of: Callable[[str], type[Parameters]]
) -> tuple[str, Parameters]:
    name, *assignments = reference.split(",")
    kind = kind_of(name)
    try:
        return name, kind.model_validate(dict(item.partition("=")[::2] for item in assignments))
    except ValidationError as error:
        mistake = error.errors()[0]
        raise SourceError(
            f"{scheme}:{name} can't take that {mistake['loc'][0]!r}: {mistake['msg']}. "
            f"Its parameters are {', '.join(kind.model_fields)}"
        ) from None
