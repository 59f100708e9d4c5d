import math

import numpy as np
import pandas as pd
import pytest

import granulo
from granulo.backtesting.changes import AlarmTimes, judge_changes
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
    alarms, outcomes = AlarmTimes(list(inputs), [], list(errors)), Outcomes(history, "m", 1)
    changes = changes if isinstance(changes, dict) else dict.fromkeys(changes, 0)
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


@pytest.mark.parametrize(
    ("lengths", "false_inputs", "false_errors"),
    [
        ({4001: 0}, [3000, 7000, 9500, 15_000], [3100, 8100, 15_100]),
        ({4001: 5000}, [3000, 15_000], [3100, 15_100]),
        ({4001: math.inf}, [3000], [3100]),
        ({4001: math.inf, 6500: 0}, [3000], [3100]),
        ({1: math.inf, 6500: 0}, [], []),
    ],
)
def test_an_alarm_is_false_only_while_nothing_changes(lengths, false_inputs, false_errors):
    alarms = {"inputs": [3000, 7000, 9500, 15_000], "errors": [3100, 8100, 15_100]}
    found, false = judged(lengths, np.ones(20_000), np.ones(20_000), "accuracy", 500, **alarms)
    assert false == sorted(false_inputs + false_errors)
    assert [one["event"] for one in found] == [event for event in lengths if event > 1]
    assert found[-1]["detected_at"] == (7000 if false_inputs[1:2] != [7000] else None)


def test_a_loss_late_in_a_slow_change_is_found():
    right = np.ones(20_000)
    right[8000:9000] = 0
    (change,), _ = judged({4001: 5000}, right * 0 + 1, right, "accuracy")
    assert (change["length"], change["worst"], change["recovered_at"]) == (5000, 0, 8996)


@pytest.mark.parametrize(
    ("source", "false"),
    [
        ("rotating-gaussians,deviation=0.55,change_at=600,quarter_turn=1350", []),
        ("moving-rbf", []),
        ("moving-rbf,speed=0", None),
    ],
)
def test_a_generator_that_never_stops_has_no_false_alarm(source, false):
    summary = granulo.backtest(f"synthetic:{source}", limit=6000).summary
    assert summary["models"]["ensemble"]["false_alarms"] == false
    assert len(summary["input_drifts"]) > 1 or "rbf" in source


@pytest.mark.parametrize(("after", "problem"), [(0.7, "never recovered"), (0.9, "still rising")])
def test_a_change_does_not_pass_for_harmless_while_the_model_is_improving(after, problem):
    accuracy = np.repeat([0.5, 0.9, after], [250, 250, 2000])
    right = np.diff(np.floor(accuracy.cumsum() + 1e-6), prepend=0)
    found, false = judged([501], right * 0 + 1, right, "accuracy")
    model = {"known_changes": found, "false_alarms": false, "focus": None}
    assert problem in next(failures([Gate("recovery", 100)], model))


@pytest.mark.parametrize(("last", "level"), [(3990, 1), (3960, 0.1)])
def test_a_change_with_too_few_labels_does_not_pass_for_harmless(last, level):
    right = np.diff(np.floor(np.full(4000, level).cumsum() + 1e-6), prepend=0)
    right[last - 1 :] = 0
    found, false = judged([2001, last], right * 0 + 1, right, "accuracy")
    model = {"known_changes": found, "false_alarms": false, "focus": None}
    (problem,) = failures([Gate("recovery", 100)], model)
    assert f"event {last:,} has too few labels" in problem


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
