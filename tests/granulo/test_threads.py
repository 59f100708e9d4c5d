"""The Python API from several threads. Each case has a process of its own, as a fault may crash."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pandas as pd
import pytest

import granulo
from tests.support.processing import payments
from tests.support.tools import ROOT

THREADS = 4
EVENTS = payments(2000, merchants=20)
ROWS, LABELS = ([event[part] for event in EVENTS] for part in ("features", "label"))


def together(work):
    start = Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def separate_models_from_a_cold_start():
    def work(number):
        events = payments(300, seed=number, merchants=5)
        model, found = granulo.Classifier(), []
        for event in events:
            found.append(model.explain_one(event["features"]))
            model.learn_one(event["features"], event["label"])
        frame = pd.DataFrame([event["features"] | {"y": event["label"]} for event in events])
        result = granulo.backtest(frame, delay_labels=5, predictions=True)
        return found, result.summary, result.predictions

    assert together(work) == list(map(work, range(THREADS)))


def one_model_that_predicts():
    model = granulo.Classifier()
    model.learn_many(ROWS, LABELS)
    model.predict_one(ROWS[0])

    def work(number):
        rows = ROWS[number::THREADS]
        quick = [model.predict_proba_one(row) for row in rows * 5]
        return quick, list(map(model.explain_one, rows)), model.predict_many(rows).tolist()

    assert together(work) == list(map(work, range(THREADS)))


def one_model_that_learns_while_others_use_it():
    shared, alone = granulo.Classifier(), granulo.Classifier()
    alone.learn_many(ROWS, LABELS)

    def work(number):
        for position, (row, label) in enumerate(zip(ROWS, LABELS, strict=True)):
            if number == 0:
                shared.learn_one(row, label)
            elif number == 1:
                shared.predict_one(row)
            elif number == 2:
                shared.explain_one(row)
            elif position % 200 == 0:
                copy.copy(pickle.loads(pickle.dumps(shared))).predict_many(ROWS[:5])
                shared.rules()

    together(work)
    assert shared.predict_proba_many(ROWS).tolist() == alone.predict_proba_many(ROWS).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        separate_models_from_a_cold_start,
        one_model_that_predicts,
        one_model_that_learns_while_others_use_it,
    ],
)
def test_threads_get_the_answers_that_one_would(case):
    code = f"import sys, {__name__} as own; sys.setswitchinterval(1e-5); own.{case.__name__}()"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr.decode()
