"""LightGBM with the window features that someone who knows each stream would build by hand."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.peers.windows import Windows
from granulo.models.arrays import Floats

REFITS, TREES = 10, 100
MOST_CATEGORIES = 32  # a column with more is an id, which the expert uses only through its windows
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.08,
    "num_leaves": 16,
    "lambda_l2": 10,
    "feature_fraction": 0.5,
    "max_bin": 127,
    "num_threads": 1,
    "force_col_wise": True,
    "seed": 0,
    "verbose": -1,
}

Columns = Iterator[Any]  # in an order that matters, as each tree draws a half of them


def _handbook(table: pd.DataFrame, past: Windows) -> Columns:
    """These are from chapter 3 of the Fraud Detection Handbook."""
    customer, terminal = past.by("customer"), past.by("terminal")
    for span in ("1d", "7d", "30d"):
        yield from (customer.count(span), customer.mean(table.amount, span))
        yield from (terminal.labels(span), terminal.label_rate(span))


def _sparkov(table: pd.DataFrame, past: Windows) -> Columns:
    card, amount, hour = past.by("card"), table.amount, table.time.dt.hour
    for span in ("1h", "1d", "7d", "30d"):
        yield from (card.count(span), card.total(amount, span), card.mean(amount, span))
    for group in (card, past.by("card", "category"), past.by("category")):
        yield amount / group.mean(amount, "30d")
    yield from (card.gap(), card.earlier(amount, 1), card.earlier(amount, 2))
    yield from (card.total((hour >= 22) | (hour < 4), "2d"), card.total(amount > 200, "2d"))
    yield past.by("card", "merchant").count()
    yield from (past.by(name).label_rate("30d", prior=20) for name in ("merchant", "category"))


def _bitcoin_otc(table: pd.DataFrame, past: Windows) -> Columns:
    for user in (past.by("rater"), past.by("rated")):
        yield from (user.gap(), user.age(), user.latest_labels(1), user.latest_labels(5))
        yield from map(user.count, ("1h", "1d", "30d", None))
        yield from (user.label_rate(span, prior=2) for span in ("7d", None))
    rater, rated = table.rater, table.rated
    # Each user in the other role, and then the rating that went the other way.
    for one, other in ((rater, rated), (rater + rated, rated + rater)):
        for crossed in (past.across(one, other), past.across(other, one)):
            yield from (crossed.count_before(), crossed.positives())
    yield past.by().label_rate("7d")


def _flights_tail(table: pd.DataFrame, past: Windows) -> Columns:
    for group in (past.by(), past.by("origin"), past.by("carrier"), past.by("dest")):
        yield from (group.label_rate(span, prior=5) for span in ("1h", "4h", "1d", "7d"))
    yield past.by("carrier", "flight").label_rate("30d", prior=5)
    yield past.by("carrier", "origin").label_rate("1d", prior=5)
    plane = past.by("tailnum")
    yield from (plane.label_rate("30d", prior=5), plane.latest_labels(1))
    yield from (plane.gap(), plane.count("18h"), past.by("origin").count("1h"))
    hours, minutes = divmod(table[["sched_dep_time", "sched_arr_time"]].to_numpy(), 100)
    planned = np.diff(60 * hours + minutes).ravel() % (24 * 60)
    yield planned - past.by("origin", "dest").mean(planned, "30d")  # the schedule's slack


def _retail_returns(table: pd.DataFrame, past: Windows) -> Columns:
    customer, product = past.by("customer"), past.by("product")
    for group in (customer, product, past.by("customer", "product")):
        yield from (group.label_rate(span, prior=20) for span in (None, "60d"))
        yield from (group.count(), group.gap(), table.quantity / group.mean(table.quantity))
    yield (spent := table.quantity * table.price)
    yield table.price / product.mean(table.price, "90d")
    yield from (customer.count("1h"), customer.total(spent, "1h"), customer.total(spent, "90d"))
    yield customer.total(np.nan_to_num(customer.gap(), nan=np.inf) >= 3600)  # its orders


def _turbofan(table: pd.DataFrame, past: Windows) -> Columns:
    engine, is_new = past.by("engine"), table.cycle <= 20
    for sensor in table.filter(regex=r"^s\d").to_numpy().T:
        lately, when_new = engine.mean(sensor, "5d"), engine.total(sensor * is_new)
        yield from (lately, lately - engine.mean(sensor, "20d"))
        yield lately - when_new / engine.total(is_new)


EXPERTS: dict[str, Callable[[pd.DataFrame, Windows], Columns]] = {
    "bitcoin_otc": _bitcoin_otc,
    "flights_tail": _flights_tail,
    "handbook": _handbook,
    "retail_returns": _retail_returns,
    "sparkov": _sparkov,
    "turbofan": _turbofan,
}


def probabilities(name: str, table: pd.DataFrame, delay: str, start: int) -> Floats:
    """Return label 1's from `start` on. Each tenth has a model of the labels known by then."""
    past, chances = Windows.of(table, delay), []
    built = {f"built{n}": np.asarray(c, float) for n, c in enumerate(EXPERTS[name](table, past))}
    columns = _own_columns(table).assign(**built)
    for first, end in pairwise(np.linspace(start, len(table), REFITS + 1, dtype=int)):
        known = past.known[first]
        learned = lightgbm.Dataset(columns[:known], table.label[:known])
        model = lightgbm.train(PARAMETERS, learned, TREES)
        chances.append(model.predict(columns[first:end], num_threads=1))
    return np.concatenate(chances)


def _own_columns(table: pd.DataFrame) -> pd.DataFrame:
    own = table.drop(columns=["time", "label"])
    values = own.select_dtypes(exclude="number").nunique()
    own = own.astype(dict.fromkeys(values.index, "category"))
    own = own.drop(columns=values.index[values > MOST_CATEGORIES])
    return own.assign(hour=table.time.dt.hour, weekday=table.time.dt.day_of_week)
