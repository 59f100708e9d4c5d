"""What the settings of all learners share."""

from enum import IntEnum
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Budget = Annotated[int, Field(ge=1, le=100_000)]

SENT_FEATURES_ONLY = {"derived_features": False}  # as in every paper


class LearnerSettings(BaseModel):
    """Defaults suit real data; `PAPER` holds the changes that give the published behaviour."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    PAPER: ClassVar[dict[str, Any]] = {}

    # The width of every column's range, as the papers assume it known. 0 follows the data.
    span: Annotated[float, Field(ge=0, le=1e30)] = 0.0
    # Learn from the hour, the weekday and the categories' statistics too.
    derived_features: bool = True


class Choice(IntEnum):
    """A setting that is a name to users and a number to kernels."""

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        by_name = {choice.name.lower(): choice for choice in cls}
        return core_schema.no_info_after_validator_function(
            by_name.__getitem__,
            core_schema.literal_schema(list(by_name)),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda choice: choice.name.lower()
            ),
        )
