"""State that a release stored must open, whole, in every later one.

Each sample in `stored` was written by its release, and is never rewritten. Its stream `s` has all
seven models. There is a checkpoint, the records that came next and what the release made of them,
that stream as a saved file, and the facts that the release reported. From format 2 on, there are
also streams that are patched, paused, reset or only in the journal, and their earlier versions.
The facts under `kept` are those that the release of format 2 found in each sample.
"""

import base64
import pickle
import random
from pathlib import Path

import msgspec
import numpy as np
import orjson
import pytest
from xxhash import xxh3_64_intdigest

import granulo
from granulo.models.catalogue import KINDS
from granulo.pipeline.labels.store import EARLY, LEARNED, WAITING
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import load_checkpoint
from granulo.pipeline.storage.envelope import UnreadableStateError, seal, unseal
from granulo.pipeline.storage.model_files import read_model_file
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.processing import Driver
from tests.support.samples import SAMPLES, read_sample, unzipped

STATES = {"waiting": WAITING, "learned": LEARNED, "early": EARLY}
only_format_1 = pytest.mark.parametrize("sample", ["1"], indirect=True)
from_format_2 = pytest.mark.parametrize("sample", SAMPLES[1:], indirect=True)


@pytest.fixture(params=SAMPLES)
def sample(request):
    return read_sample(request.param)


@pytest.fixture
def driver(sample):
    checkpoint, driver = load_checkpoint(sample.table), Driver(**sample.settings)
    driver.processor = Processor(driver.settings, offset=checkpoint.offset)
    driver.processor.restore(checkpoint.parts)
    driver.stored = dict(checkpoint.parts)
    return driver


def key_of(event_id):
    """What stored state finds an event by, in every format."""
    return xxh3_64_intdigest(f"{event_id}".encode()) >> 1


def kept(stream, state):
    """By each id's key, its label."""
    store, names = stream.join.store, [*stream.classes, None]
    heads = store.heads[store.is_kept() & (store.heads["state"] == state)]
    if state == EARLY:
        return {key: stream.label_names[code] for key, code in heads[["key", "sent_at"]].tolist()}
    return {key: names[label] for key, label in heads[["key", "label"]].tolist()}


def test_everything_that_was_learned_arrives(driver, sample):
    stream = driver.restart().stream
    assert sample.facts | {"columns": sorted(sample.facts["columns"], key=str)} == {
        "offset": driver.processor.offset,
        "events": stream.events,
        "classes": list(stream.classes),
        "types": stream.schema.types,
        "columns": sorted(map(list, driver.columns), key=str),
        "granules": {model.name: model.learner.counts().held for model in stream.models},
        "totals": stream.models.scores.totals.tolist(),
        "waiting": [one for one in sample.facts["waiting"] if key_of(one) in kept(stream, WAITING)],
        "outcomes": driver.outcomes,
    }
    assert list(sample.facts["granules"]) == list(KINDS)


@pytest.mark.parametrize("state", STATES)
def test_every_event_and_early_label_arrives_with_the_label_that_it_had(driver, sample, state):
    expected = {key_of(event_id): label for event_id, label in sample.kept[state].items()}
    assert kept(driver.restart().stream, STATES[state]) == expected


@from_format_2
def test_every_learned_event_can_still_be_corrected(driver, sample):
    learned, before = sample.kept["learned"], driver.restart().score
    latest = list(learned)[-100:]  # each correction takes the place of the oldest
    driver.send(*({"id": one, "label": "ab"[learned[one] == "a"]} for one in latest))
    assert (driver.outcomes["corrected"], driver.score.scored) == (100, before.scored)
    assert driver.score.correct < before.correct


@only_format_1
def test_every_early_label_meets_its_event(driver, sample):
    early, before = sample.kept["early"], driver.restart().score
    driver.send(*({"id": event_id, "features": {"x": 1}} for event_id in early))
    assert (driver.score.scored, driver.early) == (before.scored + len(early), 0)


def test_it_goes_on_predicting_about_as_well(driver, sample):
    if sample.version == 1:  # which had no corrections
        driver.stream.join.store.keep_learned(0)
        driver.stream.update_charge = lambda: None
    driver.send(*sample.records)
    expected = np.array(sample.expected["totals"])
    scored, correct = driver.stream.models.scores.totals.T
    assert scored.tolist() == expected[:, 0].tolist()
    assert correct == pytest.approx(expected[:, 1], abs=3)
    pairs = zip(driver.predictions, sample.expected["predictions"], strict=True)
    assert np.mean([ours["prediction"] == then["prediction"] for ours, then in pairs]) > 0.85


@from_format_2
def test_every_stream_arrives_from_its_snapshot_its_patches_or_the_journal(driver, sample):
    assert sample.streams == {
        name: {
            "events": stream.events,
            "waiting": stream.waiting,
            "paused": stream.is_paused,
            "classes": list(stream.classes),
            "scored": {
                model.name: stream.models.scores.totals[row, 0]
                for row, model in enumerate(stream.models)
            },
        }
        for name, stream in driver.restart().processor.streams.items()
    }
    assert {"s", "new"} < set(sample.journal)


@from_format_2
def test_a_grown_ensemble_gives_the_probabilities_that_it_gave(driver, sample):
    driver.restart().send(*map(str.encode, sample.busy["records"]), key=b"busy")
    then = [prediction["probabilities"]["a"] for prediction in sample.busy["predictions"]]
    assert np.abs(np.subtract(driver.chances("a"), then)).mean() < 0.02


def test_every_waiting_event_meets_its_label(driver, sample):
    waiting, before = sample.facts["waiting"], sum(sample.facts["outcomes"].values())
    driver.restart().send(*({"id": event_id, "label": "a"} for event_id in waiting))
    assert sum(driver.outcomes.values()) == before + len(waiting)
    assert driver.waiting == (len(waiting) if sample.settings else 0)


@only_format_1
def test_a_label_for_an_event_that_was_only_remembered_by_its_id_is_a_duplicate(driver, sample):
    before = driver.restart().outcomes["duplicate"]
    driver.send(*({"id": event_id, "label": "a"} for event_id in range(driver.stream.events)))
    assert driver.outcomes["duplicate"] > before
    assert "corrected" not in driver.outcomes


@only_format_1
def test_a_category_stays_one_though_its_names_look_like_measurements(driver):
    driver.send(*({"features": {"line": f"250.{code}"}} for code in range(1, 200)))
    assert (driver.stream.schema.types["line"], driver.unreadable) == ("category", {})


@only_format_1
def test_the_next_checkpoint_leaves_nothing_of_the_old_format(driver):
    assert sorted({part.rstrip("-0123456789") for _, part in driver.snapshot()}) == [
        "events",
        "main",
        "marks",
        "place",
        "totals",
    ]


def test_a_saved_file_opens_as_the_same_models(driver, sample):
    Path("old").write_bytes(sample.file)
    _, stream = read_model_file(Path("old"), "s", ProcessorSettings())
    if not sample.journal:  # whose events are learned by today's models
        assert saved_model(stream) == saved_model(driver.stream)
    assert {
        "events": stream.events,
        "classes": list(stream.classes),
        "granules": {model.name: model.learner.counts().held for model in stream.models},
        "totals": stream.models.scores.totals.tolist(),
    }.items() <= sample.facts.items()


@pytest.mark.parametrize("kind", KINDS)
def test_each_models_own_file_predicts_as_it_did(kind):
    stored = orjson.loads(unzipped("2.files.json"))[kind]
    Path("old").write_bytes(base64.b64decode(stored["file"]))
    ours = list(map(granulo.load("old").predict_one, stored["events"]))
    # The ensemble's granules now keep a usual category, where they had a share of each.
    assert np.equal(ours, stored["predictions"]).mean() >= (0.95 if kind == "ensemble" else 1)


def test_a_pickled_classifier_opens_with_its_tables_way_of_reading_dates():
    model = pickle.loads(unzipped("2.pickle"))
    events = [{"when": "25/01/2026 10:00", "amount": amount} for amount in ("$1.50", "$6.50")]
    assert list(map(model.predict_one, events)) == ["small", "large"]


def test_a_wrong_shape_in_format_1_is_refused():
    parts = dict(load_checkpoint(read_sample("1").table).parts)
    text, arrays = msgspec.msgpack.decode(unseal(parts["s", "main"]))
    arrays["model0/relevance"] = "<f8", [1], bytes(8)
    parts["s", "main"] = seal(msgspec.msgpack.encode([text, arrays]), version=1)
    with pytest.raises(UnreadableStateError, match=r"model0/relevance is float64\[1\], and not"):
        Processor(ProcessorSettings()).restore(parts)


@only_format_1
def test_a_stored_ensemble_gains_the_new_members(driver):
    """They learn what granules can't: a category with more values than it has columns."""
    chance = random.Random(0)
    shops = [chance.randrange(200) for _ in range(4000)]
    driver.restart(model=["ensemble"], retire=[kind for kind in KINDS if kind != "ensemble"])
    driver.send(*({"features": {"shop": f"s{shop}"}, "label": "ab"[shop % 2]} for shop in shops))
    assert driver.recent().accuracy() > 0.97
    assert driver.stream.models.state()["model0/schedule.trees"] > 0


@only_format_1
def test_a_stored_ensembles_rules_are_its_granules_until_the_window_knows_as_much(driver):
    stream = driver.send(*[{"features": {}, "label": "a"}] * 101).stream
    assert stream.models.published.learner.measured_rules() == []
