"""The same data gives the same predictions, whichever way it comes in."""

import subprocess
import sys
from pathlib import Path

import fastavro
import numpy as np
import orjson
import pandas as pd
import pytest

import granulo
from granulo.pipeline.features.encoder import TELLING_REPEATS
from tests.support.formats import avro_record

RANDOM, ROWS = np.random.default_rng(0), 400
FRAME = pd.DataFrame(
    {
        "ts": pd.date_range("2026-01-01", periods=ROWS, freq="97min"),
        "order_id": RANDOM.permutation(ROWS) + 1000,
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.permutation(ROWS), "D"),
        "amount": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.normal(size=ROWS).round(2)),
        "items": RANDOM.integers(9, size=ROWS),
        "shop": RANDOM.choice(["north", "south", "7"], ROWS),
        "shop_id": RANDOM.integers(1, 60, ROWS),
        "is_new": RANDOM.random(ROWS) < 0.3,
        "zip": RANDOM.choice([1001, 2002, 3003], ROWS),
    }
).assign(label=lambda f: np.where((f["zip"] == 2002) ^ (f["amount"] > 1), "bad", "ok"))
FLAT = {"fields": {"label": "label"}}


def as_records(frame):
    return orjson.loads(frame.to_json(orient="records", date_format="iso"))


def write_lines(path, records):
    Path(path).write_bytes(b"\n".join(map(orjson.dumps, records)))
    return path


def as_flat(frame):
    return write_lines("data.jsonl", as_records(frame))


def as_own_form(frame):
    parts = (({p: row.pop(p, None) for p in ("ts", "label")}, row) for row in as_records(frame))
    return write_lines("data.jsonl", (own | {"features": rest} for own, rest in parts))


def as_csv(frame):
    frame.to_csv("data.csv", index=False, na_rep=r"\N")
    return "data.csv"


def as_parquet(frame):
    frame.astype({"amount": "float32"}).to_parquet("data.parquet")
    return "data.parquet"


def as_avro(frame):
    moment = {"type": "long", "logicalType": "timestamp-millis"}
    kinds = {"M": moment, "i": "long", "f": ["null", "double"], "b": "boolean", "O": "string"}
    schema = avro_record(**{name: kinds[kind.kind] for name, kind in frame.dtypes.items()})
    zoned = {name: frame[name].dt.tz_localize("UTC") for name in frame.select_dtypes("datetime")}
    rows = frame.assign(**zoned).astype(object).where(frame.notna(), None).to_dict("records")
    with Path("data.avro").open("wb") as file:
        fastavro.writer(file, schema, rows)
    return "data.avro"


WAYS = {
    "CSV": (as_csv, {}),
    "Parquet": (as_parquet, {}),
    "JSON Lines": (as_own_form, {}),
    "flat JSON Lines": (as_flat, FLAT),
    "Avro as a table": (as_avro, {}),
    "Avro as records": (as_avro, FLAT),
}


def chances(data, **options):
    made = granulo.backtest(data, predictions=True, **options).predictions
    return [prediction["probabilities"] for prediction in made]


@pytest.fixture(scope="module")
def expected():
    return chances(FRAME)


@pytest.mark.parametrize(("write", "options"), WAYS.values(), ids=WAYS)
def test_a_file_gives_the_predictions_of_its_data_frame(write, options, expected):
    assert chances(write(FRAME), **options) == expected


def test_dicts_give_them_too(expected):
    """But for the event with which shop_id becomes a feature, as predicting adds none."""
    model, made = granulo.Classifier(), []
    for row in FRAME.to_dict("records"):
        label = row.pop("label")
        made.append(model.predict_proba_one(row) or None)
        model.learn_one(row, label)
    new = np.flatnonzero(FRAME["shop_id"].duplicated())[TELLING_REPEATS - 1] + 1
    assert {row for row in range(ROWS) if made[row] != (expected[row] or None)} <= {new}


@pytest.mark.parametrize(("write", "options"), WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("category", [(), "zip"], ids=["guessed", "named"])
def test_a_saved_model_reads_any_format_as_it_read_its_table(write, options, category):
    """Its booleans were spelled True, and its shops and zip codes are whole numbers."""
    granulo.backtest(as_csv(FRAME[:300]), category=category).model.save("m.granulo")
    start = {"warm_start": {"data": "m.granulo"}}
    unbroken = chances(as_csv(FRAME), category=category)[300:]
    assert chances(write(FRAME[300:]), **options, **start) == unbroken


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M:%S UTC", "%d.%m.%Y %H:%M", "%d %b %Y %H:%M", "%B %d, %Y %I:%M %p"]
)
def test_a_time_is_read_however_it_is_written(form, expected):
    frame = FRAME.assign(ts=FRAME["ts"].dt.strftime(form))
    assert chances(as_own_form(frame)) == chances(as_csv(frame)) == expected


@pytest.mark.parametrize("marker", [r"\N", "NULL", "<NA>", "None"])
def test_a_column_that_is_marked_as_missing_at_first_can_still_be_a_number(marker):
    frame = pd.concat([FRAME[["amount", "items", "label"]]] * 3, ignore_index=True)
    frame.loc[:1050, "amount"] = np.nan
    marked = frame.astype({"amount": object}).fillna(marker)
    assert chances(as_csv(marked)) == chances(as_own_form(marked)) == chances(frame)


def test_a_model_keeps_its_time_when_the_columns_come_in_another_order():
    frame = FRAME.rename(columns={"ts": "when"})
    frame["label"] = np.where(frame["when"].dt.hour < 8, "night", "day")
    turned = frame[frame.columns[::-1]]
    granulo.backtest(as_csv(frame[:300])).model.save("m.granulo")
    later = chances(as_csv(turned[300:]), warm_start={"data": "m.granulo"})
    assert later == chances(frame)[300:]

    fitted = granulo.Classifier()
    fitted.learn_many(frame[:300].drop(columns="label"), frame["label"][:300])
    for model in fitted, granulo.load("m.granulo"):
        guesses = model.predict_many(turned[300:].drop(columns="label"))
        assert (guesses == frame["label"][300:]).mean() > 0.9


def test_the_summary_of_a_table_names_what_its_stream_left_out(caplog):
    frame = pd.concat([FRAME[["amount", "label"]]] * 4)
    frame.insert(0, "user_id", np.tile(FRAME["order_id"], 4))  # too seldom repeated to tell
    frame.insert(0, "closed", [None] * 1200 + ["2026-03-01 09:30"] * 400)
    assert granulo.backtest(as_csv(frame)).summary["features"] == ["amount"]
    assert "not learned: 'closed' (time), 'user_id' (id)" in caplog.text
    assert "fields.ts" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "unused"), [("synthetic:sea", "pyarrow"), ("data.csv", "pandas")]
)
def test_a_backtest_imports_only_what_its_source_needs(source, unused):
    as_csv(FRAME)
    command = "-X", "importtime", "-m", "granulo", "backtest", source, "--report", "r.html"
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert Path("r.html").exists()
    assert imported & {"numba", "kafka", "aiokafka", "matplotlib", unused} == {"numba"}
