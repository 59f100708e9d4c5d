import numpy as np
import pandas as pd
import pytest

import granulo
from granulo.backtesting.changes import Alarms, judge_changes
from granulo.backtesting.history import History
from granulo.backtesting.measures import Outcomes
from granulo.backtesting.scored import Scored
from granulo.cli.gates import Gate, failures
from granulo.models.arrays import NONE
from granulo.models.forecasts import RANK
from tests.support import tools


def judged(changes, labels, chances, measure, delay=0, inputs=(), errors=()):
    """For a model that gave those chances of class 1."""
    numbers, ranks = np.arange(1, len(labels) + 1), np.zeros((len(labels), 2), RANK)
    ranks["label"], ranks["probability"] = [0, 1], np.column_stack([1 - chances, chances])
    rows = numbers + delay, numbers, numbers * np.nan, numbers < 0, labels.astype(int)
    answers = np.full(len(labels), NONE), (chances > 0.5).astype(int)[None], chances[None]
    history = History()
    history.add(Scored(["m"], ["0", "1"], {"m": ranks}, *rows, *answers), np.arange(2))
    alarms, outcomes = Alarms(list(inputs), [], list(errors)), Outcomes(history, "m", 1)
    return judge_changes(changes, alarms, history.events["label_at"], outcomes, measure)


def test_an_alarm_is_judged_from_when_a_label_could_first_show_the_change():
    right = np.ones(20_000)
    right[4000:6500] = right[16_000:] = 0
    alarms = {"errors": [400, 5000, 6006, 8000, 14_500], "inputs": [10_050, 12_000]}
    found, false = judged([4001, 10_001, 16_001], right * 0 + 1, right, "accuracy", 2000, **alarms)
    names = "first_label_at", "detected_at", "detection_delay", "further_alarms", "recovered_at"
    assert [[change[name] for name in names] for change in found] == [
        [6001, 6006, 5, 1, 6496],  # five errors in a hundred are within the tolerance
        [12_001, 10_050, 49, 0, 10_001],
        [18_001, None, None, 0, None],
    ]
    assert false == [400, 5000, 12_000, 14_500]


def test_a_relapse_undoes_a_recovery_and_its_alarm_is_true():
    right = np.ones(20_000)
    right[4000:6000] = right[7500:8000] = right[17_000:17_500] = 0
    alarms = {"errors": [6005, 9510, 19_010]}
    (change,), false = judged([4001], right * 0 + 1, right, "accuracy", 2000, **alarms)
    assert (change["recovered_at"], change["further_alarms"], false) == (7996, 1, [19_010])


def rare_stream(seed, lost=slice(0)):
    """Of the frauds, which are 1%, half stop standing out in that stretch."""
    random = np.random.default_rng(seed)
    labels = random.random(300_000) < 0.01
    stands_out = labels.copy()
    stands_out[lost] &= (random.random(len(labels)) < 0.5)[lost]
    return labels, 1 / (1 + np.exp(7 - 4 * stands_out - 1.2 * random.normal(size=len(labels))))


@pytest.mark.parametrize("seed", range(3))
def test_a_loss_that_accuracy_hides_is_found_with_its_end(seed):
    stream = rare_stream(seed, lost=slice(100_000, 200_000))
    (by_accuracy,), _ = judged([100_001], *stream, "accuracy")
    (change,), _ = judged([100_001], *stream, "average_precision")
    assert by_accuracy["worst"] is None
    assert change["worst"] < 0.7 * change["before"]
    assert change["recovered_at"] == pytest.approx(200_000, abs=10_000)  # a hundred frauds


def test_chance_is_not_called_a_loss_and_few_labels_are_not_judged():
    for seed in range(3):
        found, _ = judged([100_001, 299_001], *rare_stream(seed), "average_precision")
        assert [(one["worst"], one["recovered_at"]) for one in found] == [
            (None, 100_001),
            (None, None),
        ]


@pytest.mark.slow
def test_late_labels_show_every_abrupt_change_and_raise_no_false_alarm():
    source = "synthetic:abrupt,period=10000", "--limit", 40_000, "--delay-labels", 2000
    gates = "missed_changes=0", "false_alarms=0", "detection_delay=20", "recovery=2000"
    result = tools.granulo("backtest", *source, *(f"--max={gate}" for gate in gates), fails=True)
    assert "Detected: 3 of 3. False alarms: 0." in result.stdout
    assert result.stderr.splitlines()[-1].startswith("Error: The longest recovery is")


def test_hidden_labels_can_show_nothing_and_the_gates_say_so():
    inject = ["1000:swap:C1,C2", "900:no-labels"]
    summary = granulo.backtest("synthetic:new-class", limit=1500, inject=inject).summary
    change = next(one for one in summary["known_changes"] if one["event"] == 1000)
    assert (change["first_label_at"], change["detected_at"]) == (None, None)
    (model,) = summary["models"].values()
    assert "never detected" in next(failures([Gate("detection_delay", 10**6)], model))


def test_a_stuck_feature_is_detected_and_a_gate_needs_a_change():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=3000), "label": random.choice(["a", "b"], 3000)})
    (change,) = granulo.backtest(table, inject="2000:scale:x=0").summary["known_changes"]
    assert (change["signal"], change["detection_delay"] < 300) == ("input", True)
    (model,) = granulo.backtest(table[:50]).summary["models"].values()
    assert "needs a known change" in next(failures([Gate("missed_changes", 0)], model))
