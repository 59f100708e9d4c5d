import os
import re
import subprocess
import sys
from pathlib import Path

import orjson
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from granulo.producers.opening import SourceOptions
from tests.support.processing import payments
from tests.support.tables import opened
from tests.support.tools import GRANULO, backtest_predictions, granulo, json_lines

pytestmark = pytest.mark.slow


def test_the_summary_agrees_with_the_predictions():
    result = granulo(
        "backtest",
        "uci:wine",
        "--shuffle",
        1,
        "--model",
        "fmm",
        "--model",
        "egnn",
        "--json",
        "--predictions",
        "out.jsonl",
    )
    summary, predictions = orjson.loads(result.stdout), json_lines(Path("out.jsonl").read_text())
    assert (summary["events"], summary["rejected"], len(summary["features"])) == (178, 0, 13)
    assert summary["classes"] == {"class_0": 59, "class_1": 71, "class_2": 48}
    assert list(summary["models"]) == ["fmm", "egnn"]
    assert summary["models"]["egnn"]["accuracy"] > 0.8 > summary["baselines"]["majority"]

    def label(row):  # the set is sorted by class
        return f"class_{(row > 59) + (row > 130)}"

    right = sum(p["prediction"] == label(int(p["id"])) for p in predictions)
    assert summary["models"]["fmm"]["accuracy"] == right / 177
    assert summary["models"]["fmm"]["unanswered"] == 1


def test_the_hash_seed_changes_nothing():
    rows = "".join(f"{i % 7},{'ABCDE'[i % 5]},{'uvw'[i % 3]},{i % 2}\n" for i in range(300))
    Path("mixed.csv").write_text("x,line,shift,label\n" + rows)
    runs = [
        granulo(
            "backtest", "mixed.csv", "--predictions", "-", env=os.environ | {"PYTHONHASHSEED": seed}
        ).stdout
        for seed in "12"
    ]
    assert runs[0] == runs[1]
    assert len(json_lines(runs[0])) == 300


def test_rejected_lines_of_standard_input_are_counted_and_named():
    lines = '{"features": [1], "label": "a"}\n\n{"features": [1e99]}\n{\n'
    result = granulo("backtest", "-", "--json", input=lines)
    assert orjson.loads(result.stdout)["rejected"] == 2
    assert "Line 3 was rejected: feature 'x1' is 1e+99" in result.stderr


def test_users_text_cannot_steer_the_terminal():
    Path("odd.csv").write_text("\x1b[2J[red]x,label\n1,\x9b2Ja\n2,b\n3,b\n")
    result = granulo("backtest", "odd.csv", "--json")
    assert not {"\x1b", "\x9b"} & set(result.stdout + result.stderr)
    assert "\x9b2Ja" in orjson.loads(result.stdout)["classes"]


def test_flags_beat_variables_which_beat_the_file():
    def published(*flags, **variables):
        arguments = "backtest", "synthetic:new-class", "--limit", 1, "--predictions", "-", *flags
        return orjson.loads(granulo(*arguments, env=os.environ | variables).stdout)["model"]

    Path("granulo.toml").write_text('model = ["small"]\n[models.small]\nkind = "fmm"\nbudget = 9\n')
    assert published() == "small"
    assert published(GRANULO_MODEL="fmm,egnn") == "fmm"
    assert published("--model", "egnn", GRANULO_MODEL="fmm") == "egnn"


def test_a_models_setting_takes_effect():
    flags = "--model", "egnn", "--set", "models.egnn.budget=1"
    predictions = backtest_predictions("synthetic:new-class", "--limit", 50, *flags)
    assert predictions != backtest_predictions("synthetic:new-class", "--limit", 50, *flags[:2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "forest"], "there is no model 'forest'; choose from"),
        (["--set", "models.egnn.width=-1"], "models.egnn.width: Input should be greater than 0"),
        (["--set", "limits.clases=3"], "limits.clases: there is no such setting"),
        (["--config", "absent.toml"], "There is no settings file"),
        (["--label", "colour"], "'colour' is not one column"),
    ],
)
def test_a_mistake_gets_one_plain_message(arguments, message):
    result = granulo("backtest", "uci:iris", *arguments, fails=True)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr


def test_the_accuracy_gate():
    arguments = "backtest", "synthetic:new-class", "--limit", 300, "--min-accuracy"
    assert "majority class" in granulo(*arguments, 0.7).stdout
    assert "below 99.00%" in granulo(*arguments, 0.99, fails=True).stderr


def test_hidden_labels_count_towards_accuracy():
    arguments = "synthetic:new-class", "--limit", 600, "--hide-labels", 0.8
    summary = orjson.loads(granulo("backtest", *arguments, "--json", "--predictions", "p").stdout)
    truths = [row.event.label for row in opened(arguments[0], SourceOptions(limit=600))]
    right = [
        p["prediction"] == truth
        for p, truth in zip(json_lines(Path("p").read_text()), truths, strict=True)
    ]
    (model,) = summary["models"].values()
    scored = sum(p["prediction"] is not None for p in json_lines(Path("p").read_text()))
    assert (model["scored"], model["accuracy"]) == (scored, sum(right) / scored)
    assert summary["hidden_labels"] == pytest.approx(480, abs=30)


def test_a_failed_run_leaves_earlier_outputs_and_the_source_alone():
    Path("data.csv").write_text("x,label\n1,a\n")
    Path("out").write_text("earlier")
    granulo("backtest", "data.csv", "--predictions", "out", "--inject", "5:no-labels", fails=True)
    granulo("backtest", "data.csv", "--save", "./data.csv", fails=True)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "data.csv": "x,label\n1,a\n",
        "out": "earlier",
    }


@pytest.mark.parametrize("command", [GRANULO, [sys.executable, "-m", "granulo"]])
def test_it_runs_beside_a_users_own_models_package(command):
    Path("models").mkdir()
    Path("models/__init__.py").write_text("raise SystemExit('the wrong models')")
    output = subprocess.check_output([*command, "backtest", "synthetic:sea", "--limit", "9"])
    assert output.startswith(b"9 events")


def test_after_a_warm_start_only_this_run_is_scored():
    granulo("backtest", "synthetic:new-class", "--limit", 2000, "--save", "m")
    flags = (
        "--set",
        "warm_start.new-class=m",
        "--inject",
        "1:swap:C1,C2",
        "--report",
        "r.html",
        "--json",
    )
    result = granulo(
        "backtest", "synthetic:new-class", "--limit", 8, *flags, "--min-accuracy", 0.8, fails=True
    )
    assert orjson.loads(result.stdout)["events"] == 8
    assert "below 80.00%" in result.stderr


def test_a_variable_keeps_the_case_of_a_features_name_and_a_misspelt_one_is_reported():
    env = os.environ | {"GRANULO_FEATURES__Zip": "category", "GRANULO_MODLE": "fmm"}
    lines = '{"Zip": 1010, "label": "a"}\n{"Zip": "N1", "label": "a"}\n'
    Path("granulo.toml").write_text('[fields]\nlabel = "label"\n', encoding="utf-8-sig")
    result = granulo("backtest", "-", "--json", env=env, input=lines)
    assert orjson.loads(result.stdout)["events"] == 2
    assert "GRANULO_MODLE is no setting" in result.stderr


def test_a_setting_that_the_run_had_no_use_for_is_pointed_out():
    unused = "features.zip=category", "models.egnn.budget=5"
    granulo("backtest", "synthetic:sea", "--limit", 9, "--save", "any")
    used = "features.x1=number", "warm_start.*=any"
    flags = (f"--set={setting}" for setting in (*unused, *used))
    stderr = granulo("backtest", "synthetic:sea", "--limit", 9, *flags).stderr
    assert re.findall(r"(\S+) was not used", stderr) == ["features.zip", "models.egnn"]


def test_rare_class_scores_agree_with_the_predictions_and_can_be_gates():
    events = payments(2500)
    Path("p.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    flags = "--delay-labels", 100, "--hide-labels", 0.2, "--json", "--predictions", "out.jsonl"
    gates = "--min", "auc=0.6", "--min", "average_precision=0.99", "--max", "log_loss=0.01"
    result = granulo("backtest", "p.jsonl", *flags, *gates, "--save", "m", fails=True)
    assert re.search(
        r"Error: The average precision is 0.\d+, below 0.9900. The log loss is", result.stderr
    )

    summary, predictions = orjson.loads(result.stdout), json_lines(Path("out.jsonl").read_text())
    pairs = [
        (e, p["probabilities"])
        for e, p in zip(events, predictions, strict=True)
        if p["probabilities"]
    ]
    truths, chances = (
        [e["label"] == "fraud" for e, _ in pairs],
        [p.get("fraud", 0) for _, p in pairs],
    )
    model = summary["models"]["ensemble"]
    assert (summary["positive_class"], summary["chance"]["auc"]) == ("fraud", 0.5)
    assert model["auc"] == pytest.approx(roc_auc_score(truths, chances), abs=0.001)
    assert model["average_precision"] == pytest.approx(
        average_precision_score(truths, chances), abs=0.005
    )
    assert model["scored"] + model["unanswered"] == sum(summary["classes"].values()) == 2500

    rules = granulo("rules", "m", "--class", "fraud").stdout.splitlines()
    assert rules
    assert all("THEN fraud (precision" in rule for rule in rules)


def test_the_summary_says_when_a_high_accuracy_is_only_the_commonest_class():
    rows = "".join(f"{i * 7 % 13},{'fault' if i % 100 == 99 else 'ok'}\n" for i in range(1000))
    Path("rare.csv").write_text("x,label\n" + rows)
    shown = " ".join(granulo("backtest", "rare.csv", "--min-accuracy", 0.98).stdout.split())
    assert "ensemble is no better than always predicting the commonest class, 'ok'" in shown


@pytest.mark.parametrize("gate", ["speed=0.5", "log_loss=0.5", "auc=80", "auc"])
def test_a_gate_that_makes_no_sense_is_refused(gate):
    assert "--min" in granulo("backtest", "uci:wine", "--min", gate, fails=True).stderr
