"""Taking single events out of an ensemble, whose window and granules keep some of them whole."""

from collections.abc import Callable
from typing import cast

import numpy as np

from granulo.models.arrays import Flags, Floats
from granulo.models.ensemble.binning import OTHER
from granulo.models.ensemble.granular.member import Granular
from granulo.models.ensemble.learner import Ensemble
from granulo.models.ensemble.tabular import Tabular
from granulo.models.model import Forecaster


def drop_events(
    model: Forecaster, column: int, match: Callable[[Floats], Flags], slots: list[int] | None
) -> None:
    """Those that have one of a category's `slots`, or else a number that passes `match`."""
    tabular, granular = _members(model)
    window, rows = tabular.window, tabular.window.cursor.rows
    if slots is None:
        window.drop(match(window.values[:rows, tabular.binning.place[column]]))
        granular.drop_numbers(column, match)
    else:
        window.drop(np.isin(window.bins[column, :rows], [slot for slot in slots if slot < OTHER]))
        granular.drop_categories(column, slots)


def blur_events(model: Forecaster) -> None:
    """Leave each event that it keeps only about as exact as the model's own thresholds."""
    tabular, granular = _members(model)
    tabular.window.blur(tabular.binning)
    granular.blur()


def _members(model: Forecaster) -> tuple[Tabular, Granular]:
    ensemble = cast(Ensemble, model)
    return ensemble._tabular, ensemble._granular  # noqa: SLF001
