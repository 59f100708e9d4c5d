"""An aggregate is one thing that is told of an entity's history, with its name and its words."""

import math
from typing import Annotated, Any

import msgspec
from msgspec.structs import force_setattr

from granulo.pipeline.inputs.spans import Span, span_text
from granulo.pipeline.settings import MOST_BY, AggregateSettings, Take

FeatureNames = Annotated[tuple[str, ...], msgspec.Meta(max_length=MOST_BY)]
TIME_UNITS = (86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")
SENTENCES = {
    "count": "{who} had {amount} {counted} {lately}",
    "sum": "{who} had a total {of} of {amount} {lately}",
    "mean": "{who} had a mean {of} of {amount} {lately}",
    "ratio": "{of} is {amount} times {usual}",
    "difference": "{of} is {amount} from {usual}",
    "rate": "{who} had a {label} rate of {amount} {lately}",
    "since_last": "{who} was last seen {amount} ago",
    "score": "{who} scored {amount} for {label} {lately}",
}


class Aggregate(msgspec.Struct, frozen=True, omit_defaults=True):
    """It has what the setting `aggregates.NAME` has, and how the stream came by it."""

    by: FeatureNames
    take: Take
    of: str | None = None
    label: str | None = None
    half_life: Span | None = None  # of `since_last`, it only says whether that counts seconds
    last: Annotated[int, msgspec.Meta(ge=0)] = 0
    recent: Annotated[int, msgspec.Meta(ge=0)] = 0
    role: FeatureNames = ()
    is_automatic: bool = False  # so the models use it only once it has earned its place
    is_watched: bool = False  # it can make an event an outlier
    group: str | None = None  # the part that is no entity, but a category of few values

    def __post_init__(self) -> None:
        if span := self.half_life:  # as it is after loading, so that it is stored the same again
            force_setattr(self, "half_life", Span(float(span.length), span.is_time))

    @classmethod
    def given(cls, own: AggregateSettings) -> "Aggregate":
        span = Span(1, True) if own.take == "since_last" else own.half_life
        return cls(
            tuple(own.by), own.take, own.of, own.label, span, own.last, own.recent, tuple(own.role)
        )

    @property
    def kept_by(self) -> tuple[str, ...]:
        """The features whose events make the history."""
        return self.role or self.by

    @property
    def name(self) -> str:
        """That of an automatic one."""
        entity = "+".join(self.by) or "stream"
        role = f"_as_{'+'.join(self.role)}" if self.role else ""
        span = span_text(self.half_life) if self.half_life and self.take != "since_last" else ""
        parts = self.of or self.label, "recent" * bool(self.recent), self.take, span
        return f"{entity}{role}.{'_'.join(filter(None, parts))}"

    def is_for(self, entities: list[str]) -> bool:
        """Whether a survey could have proposed it for these."""
        return bool(entities) and set(self.by + self.role) <= {*entities, self.group}

    def as_setting(self) -> dict[str, Any]:
        fades = self.half_life and self.take != "since_last"
        own = {
            "as": list(self.role),
            "of": self.of,
            "class": self.label,
            "take": self.take,
            "half_life": span_text(self.half_life) if self.half_life and fades else None,
            "last": self.last,
            "recent": self.recent,
        }
        return {"by": list(self.by)} | {name: value for name, value in own.items() if value}

    def check(self) -> None:
        """Raises ValueError unless settings could have given it. Kernels check no bounds."""
        AggregateSettings(**self.as_setting())

    def in_words(self, amount: str) -> str:
        """`amount` is a value as it is `shown`, or a range of them."""
        lately = "lately" if self.half_life or self.last else "so far"
        lately += f" (half-life {span_text(self.half_life)})" if self.half_life else ""
        counted = "event" if self.label is None else f"{self._words()['label']} label"
        counted += "s" * (amount.rpartition(" ")[2] != "1")
        return SENTENCES[self.take].format(
            **self._words(), amount=amount, lately=lately, counted=counted
        )

    def shown(self, value: float) -> str:
        """In the user's units, to as many digits as a reader wants."""
        if self.take in ("rate", "score"):
            return f"{_rounded(100 * value, 2)}%"
        if self.take == "since_last":
            units = TIME_UNITS if self.half_life and self.half_life.is_time else ((1, "event"),)
            size, unit = next((pair for pair in units if value >= pair[0]), units[-1])
            return f"{(count := _rounded(value / size, 2))} {unit}{'s' * (count != '1')}"
        if self.take == "count" and 0 < value < 0.01:  # it has faded
            return "nearly 0"
        sign = "+" * (self.take == "difference" and value > 0)
        is_slight = self.take == "ratio" and 0.8 < value < 1.25
        return (
            f"{value:.2f}"
            if is_slight
            else sign + _rounded(value, 3 if self.take in ("sum", "mean") else 2)
        )

    def tell(self, value: float) -> str:
        if math.isnan(value):
            return self.unknown
        if self.take == "difference":
            side, gap = "above" if value > 0 else "below", self.shown(abs(value)).lstrip("+")
            return "{of} is {} {} {usual}".format(gap, side, **self._words())
        return self.in_words(self.shown(value))

    @property
    def unknown(self) -> str:
        """What a missing value means."""
        if self.take == "since_last":
            return "{who} has not been seen before".format(**self._words())
        if self.take in ("ratio", "difference"):  # either side may be missing, or the usual 0
            return "{of} can't be compared with {usual}".format(**self._words())
        return f"{self._words()['who']} has no {self.of or self.take} so far"

    def _words(self) -> dict[str, str | None]:
        who = " with ".join(f"this {part}" for part in self.by) or "this stream"
        usual = f"usual for {who}" if self.role or len(self.by) > 1 else f"{who}'s usual"
        if len(self.role) > 1 and self.role == self.by[::-1]:
            who += " (the other way round)"
        elif self.role:
            who += f" (as {' and '.join(self.role)})"
        value = f"recent {self.of}" if self.recent else self.of
        return {"who": who, "usual": usual, "of": value, "label": class_in_words(self.label or "")}


def class_in_words(name: str) -> str:
    return name if name[:1].isalpha() else f"class {name}"


def _rounded(value: float, digits: int) -> str:
    """A whole part keeps all its digits."""
    return f"{value:,.0f}" if abs(value) >= 10**digits else f"{float(f'{value:.{digits}g}'):g}"
