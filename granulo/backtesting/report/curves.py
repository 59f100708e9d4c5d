"""How well one class's probabilities rank its events, and how far they can be trusted."""

from typing import NamedTuple

import numpy as np

from granulo.backtesting.report.charts import POINTS, Point
from granulo.models.odds import bin_edges
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts

# Of the events, likeliest first. The first groups are small, since a rare class is in those.
CALIBRATION_SHARES = 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
LEAST_GROUP = 30  # events


class ClassCurves(NamedTuple):
    """Curves are in per cent."""

    label: int
    share: float
    precision_by_recall: list[Point]
    calibration: list[Point]  # the mean probability in a group, and the class's share of it


def class_curves(counts: ProbabilityCounts, chosen: int) -> ClassCurves | None:
    """Of the chosen class, or else the rarest. None unless two classes have been scored."""
    if np.count_nonzero(counts.events) < 2:
        return None
    label = counts.focus(chosen)
    others, own = counts.likeliest_first(label)
    edges = bin_edges(len(own))[::-1]
    middles = (edges[:-1] + edges[1:]) / 2
    caught, flagged = own.cumsum(), (own + others).cumsum()
    expected = (middles * (own + others)).cumsum()

    steps = np.unique(caught.searchsorted(np.linspace(0, caught[-1], POINTS + 1)[1:]))
    curve = zip(100 * caught[steps] / caught[-1], 100 * caught[steps] / flagged[steps], strict=True)
    sizes = [
        share * flagged[-1] for share in CALIBRATION_SHARES if share * flagged[-1] >= LEAST_GROUP
    ]
    ends = np.unique(flagged.searchsorted([*sizes, flagged[-1]]))
    events, hits, chances = (np.diff(sums[ends], prepend=0) for sums in (flagged, caught, expected))
    return ClassCurves(
        label,
        caught[-1] / flagged[-1],
        list(curve),
        list(zip(100 * chances / events, 100 * hits / events, strict=True)),
    )
