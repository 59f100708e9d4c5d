"""What a backtest says of a rare class, checked against its own predictions."""

import re
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import granulo
from granulo.backtesting.report.timeline import Timeline
from granulo.backtesting.summary import print_summary
from tests.support import tools

EVENTS, PER_DAY = 6000, 200
START = pd.Timestamp("2026-03-01")


def payments():
    random = np.random.default_rng(0)
    amount = random.gamma(2, 30, EVENTS).round(2)
    is_fraud = (amount > 150) | (random.random(EVENTS) < 0.01)
    return pd.DataFrame(
        {
            "id": range(EVENTS),
            "time": START + pd.to_timedelta(np.arange(EVENTS) / PER_DAY, "D").round("s"),
            "shop": random.choice(["north", "south", "west"], EVENTS),
            "amount": amount,
            "label": np.where(is_fraud, "fraud", "ok"),
        }
    )


PAYMENTS = payments()


def beside_payments(result):
    rows = pd.DataFrame(result.predictions).astype({"id": int})
    rows["chance"] = [(own or {}).get("fraud", 0) for own in rows.probabilities]
    return rows.rename(columns={"label": "told"}).merge(PAYMENTS, on="id")


def figures_of(rows, is_flagged):
    is_fraud = rows.label == "fraud"
    return pytest.approx(
        {
            "flagged_share": is_flagged.mean(),
            "flagged_per_day": is_flagged.mean() * PER_DAY,
            "precision": is_fraud[is_flagged].mean() if is_flagged.any() else None,
            "recall": is_flagged[is_fraud].mean(),
            "amount_caught": rows.amount[is_fraud & is_flagged].sum(),
            "amount_missed": rows.amount[is_fraud & ~is_flagged].sum(),
        }
    )


def acting(figures):
    return {n: own for n, own in figures.items() if re.match("flag|prec|rec|amount", n)}


@pytest.mark.parametrize("fleet", [{}, {"fields": {"stream": "shop"}}])
def test_every_figure_follows_from_the_predictions_and_their_labels(fleet):
    decision = {"class": "fraud", "threshold": 0.15}
    options = {"delay_labels": "1d..3d", "amount": "amount", "predictions": True} | fleet
    result = granulo.backtest(PAYMENTS, decision=decision, **options)
    rows, model = beside_payments(result), result.summary["models"]["ensemble"]
    assert (rows.told == rows.label).all()
    assert model["unanswered"] == rows.prediction.isna().sum() > PER_DAY

    rows = rows[rows.prediction.notna()]
    assert model["accuracy"] == pytest.approx((rows.prediction == rows.label).mean())
    assert acting(model["focus"]) == figures_of(rows, rows.prediction == "fraud")
    precision = average_precision_score(rows.label == "fraud", rows.chance)
    assert model["focus"]["average_precision"] == pytest.approx(precision, abs=0.005)
    assert 0.15 in [row["threshold"] for row in model["thresholds"]]
    for row in model["thresholds"]:
        later = rows[rows.id + 1 >= row["lately"]["from_event"]]
        assert 0.4 < len(later) / len(rows) < 0.6
        assert acting(row) == figures_of(rows, rows.chance >= row["threshold"])
        assert acting(row["lately"]) == figures_of(later, later.chance >= row["threshold"])


def test_the_summary_and_the_report_lead_with_the_rare_class(capsys):
    result = granulo.backtest(PAYMENTS, delay_labels="2d", model=["ensemble", "egnn"])
    summary = result.summary
    assert (summary["measure"], summary["focus_class"]) == ("average_precision", "fraud")
    assert "401 unanswered: average precision" in repr(result)
    print_summary(summary)
    for text in " ".join(capsys.readouterr().out.split()), result.report():
        precision = f"average precision of {summary['models']['ensemble']['average_precision']:.3f}"
        assert text.index(precision) < text.index("Thresholds")
        assert "the first 401 events (about 2.0 days)" in text
        assert "was right on" not in text
    assert "from 1 Mar 2026 to 30 Mar 2026" in result.report()
    assert len(re.findall(r">\d+ Mar</text>", result.report())) > 20


def test_before_the_common_class_has_a_name_its_events_still_count_as_not_flagged():
    table = PAYMENTS[:1500].assign(old=np.where(PAYMENTS.amount[:1500] > 170, 0.8, 0.02))
    given = {"incumbent": "old", "fields": {"incumbent_class": "fraud"}, "delay_labels": 1000}
    incumbent = granulo.backtest(table, **given).summary["models"]["incumbent"]
    assert incumbent["unanswered"] > 900
    assert incumbent["focus"]["flagged_share"] == pytest.approx((table.old > 0.5).mean())
    assert incumbent["focus"]["recall"] == (table.old[table.label == "fraud"] > 0.5).mean()


def test_with_several_rare_classes_it_is_about_the_commonest_or_the_chosen_one():
    table = PAYMENTS.assign(label=PAYMENTS.label.mask(PAYMENTS.amount < 3, "test"))[:3000]
    assert granulo.backtest(table).summary["focus_class"] == "fraud"
    result = granulo.backtest(table, decision={"class": "test"})
    assert "Average precision for &#39;test&#39;" in result.report()


def test_a_correction_moves_its_amount_and_a_waiting_event_is_only_a_review():
    events = [
        {"id": n, "features": {"size": n % 10, "cost": "2.50"}, "label": "ab"[n % 10 == 9]}
        for n in range(400)
    ]
    ending = [{"id": 399, "label": "a"}, {"id": 400, "features": {"size": 9, "cost": 100}}]
    found = []
    for rows in events, events + ending:
        Path("e.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
        result = granulo.backtest("e.jsonl", amount="cost", predictions=True)
        found.append(result.summary["models"]["ensemble"]["focus"])
    assert [one["label"] for one in result.predictions[-3:]] == ["a", "a", None]
    assert found[0]["amount_caught"] + found[0]["amount_missed"] == 40 * 2.5
    assert found[1]["amount_caught"] == found[0]["amount_caught"] - 2.5
    assert found[1]["amount_missed"] == found[0]["amount_missed"]
    assert found[1]["flagged_share"] > found[0]["flagged_share"]


def test_labels_for_a_saved_models_events_are_not_taken_for_this_runs():
    table = PAYMENTS[:1500].assign(label=PAYMENTS.label[:1000])
    granulo.backtest(table, labels={"wait": 10_000}).model.save("m")
    late = [{"id": str(n), "label": "fraud"} for n in range(1000, 1500)]
    new = [{"id": f"n{n}", "features": {"amount": 9}, "label": "ok"} for n in range(20)]
    Path("e.jsonl").write_bytes(b"\n".join(map(orjson.dumps, new + late)))
    result = granulo.backtest("e.jsonl", warm_start={"e": "m"}, amount="amount", predictions=True)
    assert result.summary["classes"] == {"ok": 20, "fraud": 500}
    assert [one["label"] for one in result.predictions] == ["ok"] * 20
    assert "Backtest of e" in result.report()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"amount": "price"}, "not among"),
        ({"amount": "amount", "ignore": "amount"}, "not among"),
        ({"amount": "shop"}, "a number in no event"),
    ],
)
def test_an_amount_that_is_no_numeric_feature_is_refused(options, problem):
    with pytest.raises(ValueError, match=problem):
        granulo.backtest(PAYMENTS[:50], **options)


def test_charts_have_dates_only_if_the_events_come_in_their_order():
    times = START.timestamp() + np.arange(2001) * 3600.0
    wild = np.where(np.arange(2001) % 1000 == 0, 4e9, times)
    assert [tick.text for tick in Timeline(wild).ticks] == [t.text for t in Timeline(times).ticks]
    assert Timeline(wild).when(1000) == "1,000 (11 Apr 2026)"
    for undated in np.random.default_rng(0).permutation(times), times * np.nan, times - times[0]:
        assert Timeline(undated).ticks[-1] == (100, "2,000")


@pytest.mark.slow
def test_precision_recall_and_unanswered_can_be_gates():
    PAYMENTS[:2000].to_csv("p.csv", index=False)
    gates = "--min", "precision=0.5", "--min", "recall=0.99", "--max", "unanswered=50"
    flags = "--delay-labels", 100, "--amount", "amount"
    result = tools.granulo("backtest", "p.csv", *flags, *gates, fails=True)
    assert re.search(r"Error: The recall is .* unanswered events is 101, above 50", result.stderr)
    assert "caught" in result.stdout
