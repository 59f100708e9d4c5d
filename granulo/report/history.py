"""What a report needs of a backtest, gathered as it runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from granulo.backtesting import Backtest, Step
from granulo.report.classes import Confusion
from models.arrays import ABSENT, Flags
from pipeline.records import Trace

LEAST_BATCH_ROWS = 10
SAMPLES_PER_RUN = 150  # a batch is at most this part of the run so far, so granules can be charted


class History:
    """It keeps a byte for each event and predictor, and nothing else that grows with the run."""

    def __init__(self, run: Backtest) -> None:
        self._run = run
        self._rows = 0
        self._outcomes: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.first_event = 0  # above 0 after a warm start
        self.granules: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self.confusion: defaultdict[str, Confusion] = defaultdict(Counter)

    def recorded_steps(self) -> Iterator[Step]:
        for step in self._run.steps(lambda: max(self._rows / SAMPLES_PER_RUN, LEAST_BATCH_ROWS)):
            for trace in step.traces:
                if not self._rows:
                    self.first_event = trace.events - trace.count_events()
                self._rows += len(trace.labels)
                self._record(trace)
            if step.outputs.predictions:
                stream = self._run.stream
                for member in stream.panel.members:
                    self.granules[member.name].append((stream.events, member.model.census().held))
            yield step

    def outcomes(self, predictor: str) -> tuple[Flags, Flags]:
        """For each event of the run: was it scored, and was it right?"""
        codes = np.frombuffer(self._outcomes[predictor], np.uint8)
        return codes > 0, codes > 1

    def _record(self, trace: Trace) -> None:
        truths, names = trace.labels, np.array([*trace.classes, None], object)  # NONE is -1
        # A late label counts for its own event, which came earlier.
        positions = trace.event_numbers() - 1 - self.first_event
        for name, guesses in zip(trace.predictors, trace.guesses, strict=True):
            outcomes = self._outcomes[name]
            outcomes += bytes(trace.events - self.first_event - len(outcomes))
            scored = (truths >= 0) & (guesses != ABSENT)
            np.frombuffer(outcomes, np.uint8)[positions[scored]] = 1 + (guesses == truths)[scored]
            pairs = zip(names[truths[scored]], names[guesses[scored]], strict=True)
            self.confusion[name].update(pairs)
