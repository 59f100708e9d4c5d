"""Arbitrary JSON, through the kernels that flatten, admit and write."""

import json
import random

import pytest

from tests.support.processing import Driver

TEXTS = [
    *("", " ", "a", "b", "NA", "?", "true", "True", "7", "7.0", "0.5", "1e999", "2026-03-01"),
    *('"', "\\", "\x00\n\x1f" * 13, "é", "e\u0301", "😀" * 40, "z" * 41, "category", "a.b"),
]
NUMBERS = [0, -1, 1, 7, 200, -(2**63), 2**64 - 1, 2**64, 10**400, 20260301, 1.8e9, 0.1, -2.5e-7]
SCALARS = [*TEXTS, *NUMBERS, 1e25, 1e308, -0.0, float("nan"), float("inf"), True, False, None]
NAMES = ["x", "y", "a", "b", "a.b", "", "id", "label", "shop_id", "at", "category", '"\n', "1"]
PARTS = "id", "label", "ts", "incumbent", "stream"


def anything(chance, depth=0):
    if (luck := chance.random()) < 0.7 + 0.1 * depth:
        return chance.choice(SCALARS)
    if luck > 0.995:
        return json.loads("[" * 18 + "1" + "]" * 18)
    values = [anything(chance, depth + 1) for _ in range(chance.randrange(4))]
    return values if chance.random() < 0.5 else {chance.choice(NAMES): one for one in values}


def document(chance, is_own_form):
    values = {name: anything(chance) for name in chance.sample(NAMES, chance.randrange(6))}
    if is_own_form:
        values = {"features": values if chance.random() < 0.8 else anything(chance)}
    for part in chance.sample(PARTS, chance.randrange(6)):
        values[part] = anything(chance) if chance.random() < 0.5 else chance.choice("abc")
    return values


def refuse(constant):
    raise ValueError(f"{constant} is not JSON")


@pytest.mark.parametrize(
    "fields",
    [
        None,
        {"incumbent_class": "a"},
        {"incumbent": "incumbent", "ignore": ["y", "a.b"]},
        {"stream": "stream", "features": ["a", "x.1", "b", "shop_id"]},
    ],
)
def test_every_record_is_answered_with_valid_json_or_refused_or_a_label(fields):
    chance, limits = random.Random(0), {"text_length": 40, "features": 60, "classes": 12}
    given = {"fields": fields, "limits": limits, "reasons": "always", "budgets": {"categories": 4}}
    driver, whole = Driver(keeps_journal=True, **given), Driver(**given)
    documents = [document(chance, not driver.settings.paths) for _ in range(1500)]
    sent = [json.dumps(one).encode() for one in documents]
    whole.send(*sent, *(chance.randbytes(9) for _ in range(20)))
    for output in whole.outputs.predictions:
        prediction = json.loads(output.value, parse_constant=refuse)
        event_id = documents[prediction["offset"]].get("id")
        assert prediction["id"] == (None if event_id == "" else event_id)
        assert 0 <= prediction["outlier_score"] <= 1
    answered = [output["offset"] for output in whole.predictions + whole.dead_letters]
    assert len(answered) == len(set(answered))
    for offset in set(range(len(sent) + 20)) - set(answered):
        assert None not in (documents[offset].get("id"), documents[offset].get("label"))
    assert sum(bool(prediction["reasons"]) for prediction in whole.predictions) > 50

    for start in range(0, len(sent), 250):
        driver.send(*sent[start : start + 250]).restart()
    assert sorted(map(str, driver.predictions)) == sorted(map(str, whole.predictions))
    assert driver.state() == whole.state()
