"""What a backtest says of a file of labels, and of outcomes that will never be known."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from granulo.backtesting.run import Backtest
from granulo.cli.terminal import percent
from granulo.pipeline.inputs.spans import UNIT_SECONDS, Span, span_text

COVERED_SHARE = 0.99  # of the labels, by the wait that is suggested


def about_label_file(run: Backtest, orphans: int) -> dict[str, Any] | None:
    if not (notes := run.reader.source.label_file):
        return None
    median = wait = None
    if horizon := run.settings.labels.horizon:
        wait = span_text(horizon)
    elif notes.delays:
        median, wait = map(
            _rounded_up, np.quantile(notes.delays, [0.5, COVERED_SHARE], method="higher")
        )
    return {
        "name": notes.name,
        "labels": notes.labels,
        "orphans": orphans,
        "median_delay": median,
        "suggested_wait": wait,
    }


def notes_on_labels(summary: dict[str, Any]) -> Iterator[str]:
    if file := summary["label_file"]:
        yield f"Of {file['labels']:,} labels in {file['name']}, {file['orphans']:,} found no event."
        median, wait = file["median_delay"], file["suggested_wait"]
        if median:
            yield (
                f"Half came within {median} of their events, and {COVERED_SHARE:.0%} "
                f"within {wait}. That suggests labels.wait={wait}."
            )
        elif wait:
            yield (
                f"Each came at the time that it names, so labels.wait={wait} "
                "covers them. For a worker, add the time that one takes to arrive."
            )
    if share := summary["unknown_share"]:
        yield f"{percent(share)} of the outcomes are unknown, and the scores can't see them."


def _rounded_up(seconds: float) -> str:
    """Use the largest unit of which it has two."""
    unit = next((UNIT_SECONDS[u] for u in "dhm" if seconds >= 2 * UNIT_SECONDS[u]), 1)
    return span_text(Span(max(math.ceil(seconds / unit), 1) * unit, is_time=True))
