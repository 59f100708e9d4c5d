"""A backtest from Python."""

import html
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson

from granulo.api.classifier import Classifier
from granulo.api.values import as_settings, plain
from granulo.backtesting.headline import Summary
from granulo.backtesting.history import History
from granulo.backtesting.report.page import render
from granulo.backtesting.report.trends import Granules
from granulo.backtesting.run import Backtest, stored_columns, without_labels
from granulo.backtesting.summary import summarise
from granulo.cli import terminal
from granulo.models.arrays import Ints
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.meanings import as_name
from granulo.pipeline.storage.model_files import saved_file
from granulo.producers.disturbances.apply import disturb
from granulo.producers.labels.reading import read_labels
from granulo.producers.labels.replay import with_labels
from granulo.producers.opening import SourceOptions, open_frame, open_source
from granulo.producers.source import (
    DateOrder,
    DecimalMark,
    Disturbances,
    Quotes,
    Source,
    SourceError,
    TableOptions,
)

MODEL_SETTINGS = (
    "aggregates",
    "budgets",
    "decision",
    "entities",
    "features",
    "labels",
    "limits",
    "preset",
    "reasons",
)
FRAME_PIXELS = 900


class BacktestResult:
    """It holds a backtest's summary, alerts and model. In a notebook, it shows as its report."""

    def __init__(
        self, run: Backtest, given: dict[str, Any], labels: dict[str, Any], keeps_predictions: bool
    ) -> None:
        self._labels = labels  # as the table has them, by name
        self._run, self._given, self._granules = run, given, Granules()
        self._predictions: list[bytes] | None = [] if keeps_predictions else None
        self._numbers: list[Ints] = []  # of their events. A fleet's are not in order
        self.alerts: list[dict[str, Any]] = []
        for step in self._granules.steps(run):
            self.alerts += (orjson.loads(one.value) for one in step.outputs.alerts)
            if self._predictions is not None:
                self._predictions += (one.value for one in step.outputs.predictions)
                batches = zip(step.outputs.batches, step.numbers.by_batch, strict=True)
                self._numbers += (now[~batch.result.is_repeat] for batch, now in batches)
        self.summary: Summary = summarise(run)

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        """These are as on the predictions topic, each with its true `label`, or None."""
        if self._predictions is None:
            raise ValueError("they were not kept; give backtest predictions=True")
        classes = [None, *self._run.totals.classes]
        labels = cast(History, self._run.history).events["label"][np.concatenate(self._numbers)]
        pairs = zip(self._predictions, labels.tolist(), strict=True)
        return [orjson.loads(text) | {"label": classes[label]} for text, label in pairs]

    @cached_property
    def model(self) -> Classifier:
        """This is the model at the end. It reads the table's columns as the backtest did."""
        settings = {name: self._given[name] for name in MODEL_SETTINGS if name in self._given}
        source, saved = self._run.reader.source, saved_file(self._run.stream, has_all_names=True)
        categories = dict.fromkeys(source.categories, "category")
        settings["features"] = self._run.settings.features | categories
        settings["label_fields"] = {"entity": self._run.settings.label_fields.entity}
        return Classifier.from_state((settings, saved, self._labels, source.table._asdict()))

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a page of charts, as HTML. It is also written to `path`, if there is one."""
        page = render(self._run, self.summary, self._granules)
        if path is not None:
            Path(path).write_text(page, "utf-8")
        return page

    def _repr_html_(self) -> str:
        """Put the report in a frame, or its styles would change the notebook's."""
        style = f"width: 100%; height: {FRAME_PIXELS}px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.report())}"></iframe>'

    def __repr__(self) -> str:
        models, events = self.summary["models"].items(), self.summary["events"]
        if self.summary["measure"] == "accuracy":
            measure, scores = (
                "accuracy",
                [f"{n} {terminal.percent(m['accuracy'])}" for n, m in models],
            )
        else:
            measure = "average precision"
            scores = [f"{n} {terminal.decimal(m['focus']['average_precision'])}" for n, m in models]
        unanswered = next(iter(models))[1]["unanswered"]
        return (
            f"<BacktestResult of {events:,} events, {unanswered:,} unanswered: "
            f"{measure} of {', '.join(scores)}>"
        )


def backtest(
    data: Any,
    *,
    label: str | int | None = None,
    labels: Any = None,
    no_label: bool = False,
    time: str | int | None = None,
    date_order: DateOrder | None = None,
    header: bool | None = None,
    decimal: DecimalMark | None = None,
    quotes: Quotes | None = None,
    incumbent: str | int | None = None,
    amount: str | None = None,
    ignore: str | int | Iterable[str | int] = (),
    category: str | int | Iterable[str | int] = (),
    limit: int | None = None,
    shuffle: int | None = None,
    delay_labels: int | str | None = None,
    hide_labels: float = 0,
    only_labels: Any = (),
    label_noise: float = 0,
    plant_outliers: float = 0,
    inject: str | Iterable[str] = (),
    seed: int = 0,
    predictions: bool = False,
    **settings: Any,
) -> BacktestResult:
    """Predict each row and then learn it, as `granulo backtest` does with the same options.

    `data` is a pandas, Polars or Arrow table, a file's path, or a source such as "synthetic:sea".
    `labels` is a table or a file of labels, or a dict of the `labels` settings. To give both, put
    the table in the dict, as in `{"table": tickets, "horizon": "24h"}`.

    >>> result = backtest("uci:wine", shuffle=1, delay_labels=10)
    >>> result.summary["events"], result.model.classes
    (178, ['class_0', 'class_1', 'class_2'])
    """
    if isinstance(labels, Mapping):
        settings["labels"] = {name: own for name, own in labels.items() if name != "table"}
        labels = labels.get("table")
    if no_label and (label is not None or labels is not None):
        raise ValueError("no_label goes with neither label nor a table of labels")
    chosen = without_labels(as_settings(settings)) if no_label else as_settings(settings)
    shares = {
        "hide_labels": hide_labels,
        "label_noise": label_noise,
        "plant_outliers": plant_outliers,
    }
    for name in (name for name, share in shares.items() if not 0 <= share <= 1):
        raise ValueError(f"{name} must be a share, from 0 to 1")
    label, time, incumbent = (None if n is None else str(n) for n in (label, time, incumbent))
    table = TableOptions(label, time, incumbent, ignore=_names(ignore), category=_names(category))
    table = replace(table, no_label=no_label, has_label_file=labels is not None)
    table = replace(table, date_order=date_order, header=header, decimal=decimal, quotes=quotes)
    table = replace(table.under(chosen), stored=stored_columns(chosen))
    options = SourceOptions(table, limit, shuffle, has_fields=bool(chosen.paths))
    wanted = Disturbances(
        _names(inject),
        plant_outliers,
        label_noise,
        hide_labels,
        _names(only_labels),
        delay_labels,
        seed,
    )
    try:
        data = _path_or_arrow(data, table.ignore)
        source = (open_source if isinstance(data, str) else open_frame)(data, options)
        classes = _classes(data, source)
        if labels is not None:
            file = read_labels(labels := _path_or_arrow(labels), chosen, table)
            classes = _classes(labels, file.source) | classes
            source = with_labels(source, file, chosen, options, wanted)
        run = Backtest(
            disturb(source, wanted, chosen), chosen, None, amount=amount, keeps_history=True
        )
        return BacktestResult(run, settings, classes, predictions)
    except (PipelineError, SourceError) as error:
        raise ValueError(str(error)) from None


def _path_or_arrow(data: Any, ignored: tuple[str, ...] = ()) -> Any:
    if not isinstance(data, str | os.PathLike):
        from granulo.api.arrow import as_arrow  # pyarrow takes a while to import

        return as_arrow(data, ignored)
    if (reference := os.fspath(data)).startswith("kafka:"):
        raise ValueError("to read a topic, use the command `granulo backtest`")
    return reference


def _classes(data: Any, source: Source) -> dict[str, Any]:
    """Give a frame's labels as it has them, by name."""
    if isinstance(data, str) or source.label_column is None:
        return {}
    from granulo.api.arrow import labels_in

    return labels_in(data.column(source.label_column))


def _names(given: Any) -> tuple[str, ...]:
    several = [given] if isinstance(given, str | int | float | np.generic) else given
    return tuple(one if isinstance(one, str) else as_name(plain(one)) for one in several)
