"""What a stream would publish for an event, without taking the event in."""

import math
from collections.abc import Sequence

import numpy as np
from granulo.pipeline.features.rows import Row
from granulo.pipeline.inputs.events import Event
from granulo.pipeline.previewing.stepping import Stepper, can_step

from granulo.models.arrays import NONE, WITHHELD
from granulo.models.forecasts import MOST_RANKS, ranks_for
from granulo.pipeline.features.schema import Column, time_columns
from granulo.pipeline.inputs.meanings import read_time
from granulo.pipeline.outputs.predictions import Prediction, as_predictions
from granulo.pipeline.previewing.request_share import RequestShare
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.incumbent import likeliest
from granulo.pipeline.scoring.request import request_for
from granulo.pipeline.scoring.workspace import workspace_for
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.snapshots import MAIN, load_stream, saved_model
from granulo.pipeline.stream import Stream

MOST_COPIES = 2
THRESHOLDS = {True: 0.0, False: math.inf}  # that flag every event, and none


class Previewer:
    """An event that brings new columns or classes is tried on a copy, which grows to take them."""

    def __init__(self, stream: Stream, settings: ProcessorSettings) -> None:
        self.stream, self._settings = stream, settings
        self._request = request_for(settings)
        self._request.is_preview = True
        self._has_paths = settings.paths is not None
        self._copies: dict[object, Previewer] = {}  # by what they have gained
        self._revision = stream.revision  # of which they are copies
        self._share: RequestShare | None = None  # since that revision
        self._stepper: Stepper | None = None

    def predict(self, events: Sequence[Event], counts: bool = False) -> list[Prediction]:
        """Each as if it came next. The stream must have no batch under way. Raises RefusedError.

        With `counts`, they count towards `decision.share`, as no worker will count them.
        """
        stream, decision = self.stream, self._settings.decision
        if stream.revision != self._revision:
            self._copies, self._share, self._revision = {}, None, stream.revision
        made = self._as_next(events)
        can_decide = stream.models.published.forecaster and stream.decision_class != NONE
        if not (decision and decision.share and can_decide):
            return made
        self._share = self._share or RequestShare(stream, decision.label, decision.share)
        chosen = list(self._share.choose(events, made, counts))
        try:
            for is_chosen, threshold in THRESHOLDS.items():
                self._request.share, self._request.threshold = 0.0, threshold
                wrong = [
                    position
                    for position, one in enumerate(made)
                    if chosen[position] == is_chosen != (one.prediction == decision.label)
                ]
                again = self._as_next([events[position] for position in wrong])
                for position, one in zip(wrong, again, strict=True):
                    made[position] = one
        finally:
            self._request.share = decision.share
        return made

    def _as_next(self, events: Sequence[Event]) -> list[Prediction]:
        stream, plain, found = self.stream, dict[int, Row](), dict[int, Prediction]()
        for position, event in enumerate(events):
            features = stream.screen.peek(event) if self._has_paths else event
            row, placed = stream.encoder.peek(features, stream.events + 1)
            needs_time = not stream.schema.has_time and self._time(event) is not None
            new_classes = sum(name not in stream.classes for name, _ in self._answer(event))
            if placed or needs_time or new_classes:
                copy = self._copy_with(placed, needs_time, new_classes)
                found[position] = copy.predict_one(event, features)
            elif event.incumbent is not None:
                found[position] = self.predict_one(event, features)
            else:
                plain[position] = row
        if plain:
            made = self._run([events[position] for position in plain], list(plain.values()))
            found.update(zip(plain, made, strict=True))
        return [found[position] for position in range(len(events))]

    def step(self, event: Event) -> Stepper | None:
        """A quicker way to predict, between events that are learned one at a time.

        The stream may have a batch under way. None means that `predict` is needed.
        """
        stream, time = self.stream, self._time(event)
        if self._stepper is None or not self._stepper.is_current:
            if not can_step(stream, self._settings):
                return None
            self._stepper = Stepper(stream, self._settings)
        row, placed = stream.encoder.peek(event, stream.events + 1)
        if (
            placed
            or stream.join.supply.only_class >= 0
            or not (time is None or stream.schema.has_time)
        ):
            return None
        self._stepper.predict(row, time)
        return self._stepper

    def predict_one(self, event: Event, features: Event) -> Prediction:
        """With the columns as they are. `features` is what screening has left of the event."""
        row, _ = self.stream.encoder.peek(features, self.stream.events + 1)
        return self._run([event], [row], self._answer(event))[0]

    def _answer(self, event: Event) -> list[tuple[str, float]]:
        """The incumbent's, likeliest first."""
        answer = event.incumbent
        if not isinstance(
            answer := {answer: math.nan} if isinstance(answer, str) else answer, dict
        ):
            return []
        return likeliest(answer, self.stream.classes, self._settings.limits.classes)[:MOST_RANKS]

    def _copy_with(self, placed: list[Column], has_time: bool, new_classes: int) -> "Previewer":
        stream, settings = self.stream, self._settings
        columns = ((c.feature, c.type, c.derived) for c in placed)
        key = has_time, new_classes, *columns
        if (other := self._copies.pop(key, None)) is None:
            quota, snapshot = Quota(settings.limits.partition_bytes), {MAIN: saved_model(stream)}
            copy = load_stream(stream.name, stream.partition, snapshot, settings, quota)
            copy.join.supply, copy.join.sampler = stream.join.supply, stream.join.sampler
            if placed:
                copy.open_columns(placed)
            if has_time:
                copy.open_columns(time_columns())
            other = Previewer(copy, settings)
            other._request = self._request
        self._copies = dict([*self._copies.items(), (key, other)][-MOST_COPIES:])
        return other

    def _run(
        self, events: list[Event], rows: list[Row], answer: Sequence[tuple[str, float]] = ()
    ) -> list[Prediction]:
        """`answer` is the incumbent's, for a single event."""
        stream, request, join = self.stream, self._request, self.stream.join
        classes = [*stream.classes, *(name for name, _ in answer if name not in stream.classes)]
        ranks = ranks_for(len(classes))
        shape = stream.size.answers._replace(ranks=ranks, incumbent=ranks if answer else 0)
        work = workspace_for(len(rows), stream.size._replace(classes=len(classes), answers=shape))
        work.load(rows, stream.cells)
        for rank, (name, chance) in enumerate(answer):
            work.incumbent["label"][0, rank] = classes.index(name)
            work.incumbent["probability"][0, rank] = chance
        work.batch.labels[:], work.now[:] = WITHHELD, stream.events + 1
        if shape.derived:
            work.times[:] = np.array(list(map(self._time, events)), float)
        stream.derived.fill(work.batch, work.context, horizon=0)  # so its table can't grow
        if (decision := self._settings.decision) and decision.changes_predictions:
            request.label = classes.index(decision.label) if decision.label in classes else NONE
        request.abstains = join.supply.has_one_class(
            stream.events + 1, join.sampler, join.holds_labels
        )
        stream.models.preview(work, request)
        model, columns = stream.models.published.name, stream.schema.columns
        return as_predictions(work.published, events, stream.name, model, classes, columns)

    def _time(self, event: Event) -> float | None:
        return None if event.ts is None else read_time(event.ts, self.stream.small_times)[0]
