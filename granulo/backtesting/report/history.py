"""What a report needs of a backtest, gathered as it runs."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from granulo.backtesting.run import Backtest, Step
from granulo.backtesting.scored import Scored
from granulo.models.arrays import ABSENT, Flags, Floats

LEAST_BATCH_ROWS = 10
CONFIDENCE_STEPS = 254
# The granules are counted after each batch, which is this part of the run, or of the run so far.
SHARE_OF_RUN, SHARE_SO_FAR = 1 / 120, 1 / 25


class History:
    """It keeps two bytes for each event and predictor, and little else that grows with the run."""

    def __init__(self, run: Backtest) -> None:
        self._run = run
        self._outcomes: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._confidences: defaultdict[str, bytearray] = defaultdict(bytearray)  # 0 where none
        self.granules: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)

    def recorded_steps(self) -> Iterator[Step]:
        run = self._run
        run.counters.append(self._record)
        length = run.reader.source.length or 0
        least = max(length * SHARE_OF_RUN, LEAST_BATCH_ROWS)
        for step in run.steps(lambda: max(run.events * SHARE_SO_FAR * (not length), least)):
            for model in (
                run.stream.models if step.outputs.batches and len(run.streams) == 1 else ()
            ):
                self.granules[model.name].append((run.events, model.learner.counts().held))
            yield step

    def outcomes(self, predictor: str) -> tuple[Flags, Flags]:
        """For each event of the run: was it scored, and was it right?"""
        codes = np.frombuffer(self._outcomes[predictor], np.uint8)
        return codes > 0, codes > 1

    def confidences(self, predictor: str) -> tuple[Flags, Floats]:
        """For each event of the run: did it have one, and what was it?"""
        codes = np.frombuffer(self._confidences[predictor], np.uint8)
        return codes > 0, np.maximum(codes - 1.0, 0) / CONFIDENCE_STEPS

    def _record(self, batch: Scored) -> None:
        # A late label counts for its own event, which came earlier.
        positions, truths = batch.numbers - 1, batch.labels
        for name, guesses in zip(batch.predictors, batch.guesses, strict=True):
            outcomes = self._outcomes[name]
            outcomes += bytes(batch.events - len(outcomes))
            scored = (truths >= 0) & (guesses != ABSENT)
            np.frombuffer(outcomes, np.uint8)[positions[scored]] = 1 + (guesses == truths)[scored]
        for name, chances in zip(batch.predictors, batch.confidences, strict=False):
            codes = np.nan_to_num(1 + CONFIDENCE_STEPS * chances[~batch.is_repeat]).round()
            kept = self._confidences[name]
            kept += bytes(batch.events - len(codes) - len(kept)) + codes.astype(np.uint8).tobytes()
