"""What a stream's kernel asks Python about a record, without stopping."""

import math
import struct
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from granulo.models.forecasts import MOST_RANKS, RANK
from granulo.pipeline.decoding.incumbent import UNREADABLE, read_answer
from granulo.pipeline.decoding.packed import unpack
from granulo.pipeline.decoding.readings import scalar_of
from granulo.pipeline.decoding.values import VALUE
from granulo.pipeline.errors import quoted
from granulo.pipeline.inputs.meanings import as_category, as_name, is_placeholder, read_time
from granulo.pipeline.scoring.incumbent import likeliest
from granulo.pipeline.settings import INCUMBENT

if TYPE_CHECKING:
    from granulo.pipeline.stream import Stream

NAMED_FEATURES = 20  # that are counted by name
OTHER_FEATURES = "(other)"
TIME = struct.Struct("<d")
RANKED = struct.Struct(f"<h{RANK.itemsize - 6}xf")  # its class and its probability


class Questions:
    """It holds the functions that a stream's kernel calls. Each takes bytes, and gives bytes."""

    def __init__(self, stream: "Stream") -> None:
        self.unreadable = Counter({OTHER_FEATURES: 0})  # these two count values, by feature
        self.cut = Counter({OTHER_FEATURES: 0})
        self.is_preview = False
        self.time_form = stream.time_form  # as the latest time shows it to be
        self.unread_time: str | None = None  # the first that could not be read
        self.answered: list[str] = []  # the classes of the incumbent's latest answer
        self._stream = stream

    def functions(self) -> tuple[Callable[[bytes], bytes], ...]:
        """Keep these for as long as a kernel has their addresses."""
        return self._on_unreadable, self._on_category, self._on_time, self._on_answer

    def _on_unreadable(self, value: bytes) -> bytes:
        """Or one that was too long, and has been read in part."""
        name, *_, cut, _, _ = np.frombuffer(value, VALUE).item()
        _count(self.cut if cut else self.unreadable, self._stream.values.names[name])
        return b""

    def _on_category(self, value: bytes) -> bytes:
        """It has just taken a slot."""
        values, schema = self._stream.values, self._stream.schema
        name, _, _, start, end, *_ = np.frombuffer(value, VALUE).item()
        names = schema.columns[schema.index[values.names[name], "category"]].categories
        names.append(as_category(scalar_of(unpack(values.table.data[start:end].data)), names))
        return b""

    def _on_time(self, raw: bytes) -> bytes:
        stream, value = self._stream, unpack(raw)
        time, self.time_form = read_time(None if type(value) is bool else value, stream.time_form)
        if time is None and not (self.unread_time or is_placeholder(value)):
            self.unread_time = quoted(value)
        if self.time_form != stream.time_form:
            stream.intake.has_new_time_form = True
        return TIME.pack(math.nan if time is None else time)

    def _on_answer(self, raw: bytes) -> bytes:
        """The incumbent's, likeliest first. A preview leaves out the classes that are new."""
        stream, settings = self._stream, self._stream.settings
        answer = read_answer(unpack(raw), settings.incumbent_class, settings.limits.text_length)
        if answer is UNREADABLE and not self.is_preview:
            _count(self.unreadable, INCUMBENT)
        models, classes = stream.models, stream.classes
        if not answer or (INCUMBENT in models.records and not models.incumbent):
            return b""  # with the second, one of the user's models has that name
        given = {answer: math.nan} if isinstance(answer, str) else answer
        chances = {as_name(name, classes): chance for name, chance in given.items()}
        ranked = likeliest(chances, classes, 0 if self.is_preview else settings.limits.classes)
        self.answered = [name for name, _ in ranked]
        has_place = stream.takes_answers if self.is_preview else models.incumbent
        if not (has_place and all(map(classes.__contains__, self.answered))):
            stream.intake.has_new_answer = True
            return b""
        ranks = [RANKED.pack(classes[name], chance) for name, chance in ranked[:MOST_RANKS]]
        return b"".join(ranks)


def _count(counts: Counter[str], name: str) -> None:
    counts[name if name in counts or len(counts) <= NAMED_FEATURES else OTHER_FEATURES] += 1
