"""The charts of a run from its start to its end."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from granulo.backtesting.headline import Summary
from granulo.backtesting.history import History
from granulo.backtesting.measures import RANKING, Outcomes
from granulo.backtesting.report.charts import POINTS, Chart, Line, Point, heights
from granulo.backtesting.report.timeline import Timeline
from granulo.backtesting.run import Backtest, Step
from granulo.pipeline.errors import quoted

BASELINE_DASHES = {"majority": "2 4", "no_change": "7 4"}
ESTIMATE_DASHES = "2 3"
LEAST_SCORED, LEAST_RARE = 25, 75  # labels behind each point, on average: of any class, or of it
LEAST_BATCH_ROWS = 10
# The granules are counted after each batch, which is this part of the run, or of the run so far.
SHARE_OF_RUN, SHARE_SO_FAR = 1 / 120, 1 / 25
RARE_TITLES = {
    "average_precision": "Average precision for {}",
    "precision": "Precision at the decision",
    "recall": "Recall at the decision",
    "auc": "AUC",
}


class Granules:
    """It holds how many each model of a lone stream had, from time to time."""

    def __init__(self) -> None:
        self.counts: defaultdict[str, list[Point]] = defaultdict(list)

    def steps(self, run: Backtest) -> Iterator[Step]:
        """Run it, in steps that are short enough for a chart."""
        length = run.reader.source.length or 0
        least = max(length * SHARE_OF_RUN, LEAST_BATCH_ROWS)
        for step in run.steps(lambda: max(run.events * SHARE_SO_FAR * (not length), least)):
            if step.outputs.batches and len(streams := run.streams) == 1:
                for model in streams[0].models:
                    self.counts[model.name].append((run.events, model.learner.counts().held))
            yield step


class Trends:
    def __init__(
        self, history: History, summary: Summary, focus: int, colours: dict[str, str]
    ) -> None:
        self.timeline = Timeline(history.events["time"])
        self._history, self._summary, self._colours = history, summary, colours
        self._outcomes = {n: Outcomes(history, n, focus) for n in (*colours, *BASELINE_DASHES)}
        self._axis = self.timeline.x, self.timeline.ticks

    def of_rare_class(self) -> list[Chart]:
        """A measure that no model has is left out."""
        charts = []
        for measure, title in RARE_TITLES.items():
            lines = [Line(self._curve(name, measure), own) for name, own in self._colours.items()]
            if values := heights(lines):
                ends = min(50 * (measure == "auc"), *values), 100
                text = (lambda y: f"{y / 100:g}") if measure in RANKING else "{:g}%".format
                named = title.format(quoted(self._summary["focus_class"]))
                charts.append(Chart.of(named, lines, self._axis, ends, text))
        return charts

    def accuracy(self) -> Chart | None:
        first = next(iter(self._colours))
        lines = [Line(self._curve(n, "accuracy"), dashes=own) for n, own in BASELINE_DASHES.items()]
        if self._summary["models"][first]["estimated_accuracy"]:
            lines.append(Line(self._estimate(first), self._colours[first], ESTIMATE_DASHES))
        lines += [Line(self._curve(n, "accuracy"), c) for n, c in reversed(self._colours.items())]
        values = heights(lines)
        return Chart.of("Accuracy", lines, self._axis, (min(*values, 95), 100)) if values else None

    def granules(self, granules: Granules) -> Chart:
        lines = [Line(granules.counts[name], own) for name, own in self._colours.items()]
        ends = 0, max(heights(lines), default=1)
        return Chart.of("Granules", lines, self._axis, ends, "{:,.0f}".format)

    def _curve(self, predictor: str, measure: str) -> list[Point]:
        """Per cent, in consecutive windows, each placed at its middle."""
        outcomes = self._outcomes[predictor]
        least = LEAST_SCORED if measure == "accuracy" else LEAST_RARE
        points = (
            (outcomes.numbers[(start + end) // 2], 100 * outcomes.score(measure, start, end))
            for start, end in _windows(
                len(outcomes.numbers), len(outcomes.telling(measure)) // least
            )
        )
        return [(float(event), score) for event, score in points if not np.isnan(score)]

    def _estimate(self, model: str) -> list[Point]:
        answers = self._history.answers(model)
        numbers = np.flatnonzero(answers["guess"])
        confidences = np.nan_to_num(answers["confidence"][numbers])
        return [
            (numbers[(start + end) // 2], 100 * min(float(confidences[start:end].mean()), 1))
            for start, end in _windows(len(numbers), len(numbers) // LEAST_SCORED)
        ]


def _windows(length: int, wanted: int) -> Iterator[tuple[int, int]]:
    edges = np.linspace(0, length, min(max(wanted, 2), POINTS) + 1).astype(int)
    return pairwise(np.unique(edges).tolist())
