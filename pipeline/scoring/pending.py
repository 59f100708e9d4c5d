"""The rows that a stream has accepted, and that its models have not seen yet."""

from collections.abc import Callable

from granulo.models.arrays import NONE, WITHHELD
from granulo.pipeline.features.rows import Row
from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.labels.join import Lesson
from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.scoring.workspace import Workspace


class PendingRows:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.labels: list[int] = []
        self.now: list[int] = []
        self.records: list[Record] = []  # that brought each, or ended its wait
        self.items: list[Event | Label] = []
        self.answers: list[tuple[int, int, int, float]] = []  # row, rank, class and probability
        # These five are by row.
        self.times: dict[int, float] = {}
        self.kept: dict[int, Waiting] = {}  # new events that a label may still come for
        self.repeats: dict[int, Waiting] = {}  # earlier events, now with their labels
        self.replaced: dict[int, int] = {}  # the label that a correction replaces
        self.taught: dict[int, tuple[int, int]] = {}  # both, where the models get other ones
        self.learned_ahead: Callable[[Workspace], None] | None = None  # finishes what is begun

    def add(self, row: Row, label: int, record: Record, item: Event | Label, now: int) -> int:
        """Returns how many there are."""
        self.rows.append(row)
        self.labels.append(label)
        self.now.append(now)
        self.records.append(record)
        self.items.append(item)
        return len(self.rows)

    def add_lesson(self, lesson: Lesson, record: Record, item: Event | Label, now: int) -> int:
        """An earlier event with its label. Returns how many rows there are."""
        row, event, label = len(self.rows), lesson.event, lesson.event.label
        self.repeats[row] = event
        if not lesson.is_taught:
            self.taught[row] = WITHHELD, NONE
        if not lesson.is_scored:
            self.taught[row], label = (label, lesson.replaced), WITHHELD
        elif lesson.replaced != NONE:
            self.replaced[row] = lesson.replaced
        return self.add(event.row, label, record, item, now)

    def fill(self, work: Workspace, teaches: bool) -> None:
        """All but the rows themselves."""
        work.labels[:], work.now[:] = self.labels, self.now
        work.batch.labels[:] = work.labels if teaches else WITHHELD
        if self.replaced:
            work.replaced[list(self.replaced)] = list(self.replaced.values())
            work.batch.replaced[:] = work.replaced
        for row, both in self.taught.items():
            work.batch.labels[row], work.batch.replaced[row] = both
        if self.times:
            work.times[list(self.times)] = list(self.times.values())
        if self.answers:
            rows, places, labels, chances = zip(*self.answers, strict=True)
            ranks = work.incumbent
            ranks["label"][rows, places], ranks["probability"][rows, places] = labels, chances
