"""Two tests on all the payments of the Fraud Detection Handbook, from 18 June to 14 August 2018."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.entities.runs import RARE, ranking, run
from granulo.producers.source import Disturbances

TRAINING_STARTS, TEST_STARTS = pd.Timestamp("2018-07-25"), pd.Timestamp("2018-08-08")
DELAY_DAYS = 7
CHECKED_CARDS = 100  # a day
ALWAYS_FRAUD_ABOVE = 220
# Two weeks' payments are more than can wait by default. A backtest says to raise this.
CHARGEBACK_SETTINGS = {
    "labels": {"default": "0", "wait": "14d"},
    "budgets": {"waiting_events": 150_000},
}


def book_test(table: pd.DataFrame, **settings: Any) -> dict[str, float]:
    """Score the week that chapter 3 tests on, without the cards that were known to be stolen."""
    chances = run(table, f"{DELAY_DAYS}d", **settings).chances
    table = table.assign(chance=chances, day=table.time.dt.normalize())
    frauds = table[(table.label == 1) & (table.day >= TRAINING_STARTS)]
    known_on = frauds.groupby("customer").day.min() + pd.Timedelta(days=DELAY_DAYS + 1)
    is_known = known_on.reindex(table.customer).to_numpy() <= table.day
    week = table[(table.day >= TEST_STARTS) & ~is_known]
    auc, precision = ranking(week.label, week.chance)
    return {
        "Payments": len(week),
        "Frauds": int(week.label.sum()),
        "AUC": auc,
        "Average precision": precision,
        "Card precision": 100 * _card_precision(week),
    }


def _card_precision(week: pd.DataFrame) -> float:
    """The share of each day's most suspect cards that had a fraud. Those are then blocked."""
    blocked, shares = set[str](), []
    for _, day in week.groupby("day"):
        cards = day[~day.customer.isin(blocked)].groupby("customer")[["chance", "label"]].max()
        checked = cards.nlargest(CHECKED_CARDS, "chance").label
        blocked.update(checked.index[checked == 1])
        shares.append(checked.mean())
    return float(np.mean(shares))


def chargebacks(table: pd.DataFrame, **settings: Any) -> dict[str, float]:
    """Score the last week, when only frauds are reported, and 1 to 14 days late."""
    labels = Disturbances(only_labels=(RARE,), delay_labels="1d..14d")
    chances = run(table, labels, **CHARGEBACK_SETTINGS | settings).chances
    week = table.assign(chance=chances)[table.time >= TEST_STARTS]
    auc, precision = ranking(week.label, week.chance)
    large = week[week.amount > ALWAYS_FRAUD_ABOVE]
    return {
        "AUC": auc,
        "Average precision": precision,
        "Frauds in 10,000": 10_000 * week.label.mean(),
        "Expected by the probabilities": 10_000 * week.chance.mean(),
        f"Mean probability over {ALWAYS_FRAUD_ABOVE}, %": 100 * large.chance.mean(),
    }
