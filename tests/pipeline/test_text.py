import pickle
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score

import granulo
from granulo.models.ensemble.words import weights
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.storage.snapshots import saved_model
from tests.support import texts
from tests.support.processing import Driver, answer, labelled_late, payments, question
from tests.support.texts import accuracy, keywords, messages


def with_features(events, change):
    return [event | {"features": change(event["features"])} for event in events]


def flat(events):
    return [event["features"] | {"id": event["id"], "label": event["label"]} for event in events]


def text_features(driver):
    return driver.stream.text_features


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"fillers": 2},
        {"fillers": 40},
        {"form": lambda words: "https://example.org/" + "/".join(words)},
        {"letters": texts.CYRILLIC},
        {"letters": texts.DEVANAGARI},
        {"letters": texts.THAI, "form": "".join},
        {"letters": texts.CHINESE, "form": "".join, "length": 2},
        {"form": list},
        {"form": Counter},
    ],
)
def test_words_are_found_and_learned(spelling):
    events = messages(1500, **spelling)
    assert accuracy(Driver().send(*events), events) > 0.9


def test_hundreds_of_classes_are_told_apart():
    events = messages(9000, classes=300, fillers=3)
    assert accuracy(Driver().send(*events), events) > 0.9


def test_capitals_endings_and_typing_errors_do_not_hide_a_word():
    driver = Driver().send(*messages(1000, length=10))
    telling, _ = keywords(4, length=10)
    for change in (str.upper, "{}ing".format, lambda word: "x" + word[1:]):
        driver.send(*({"features": {"subject": change(own[0])}} for own in telling.values()))
        assert [one["prediction"] for one in driver.predictions[-4:]] == list(telling)


def test_words_and_other_features_add_up():
    chance, events = random.Random(0), messages(4000, classes=2)
    for event in events:
        amount = event["features"]["amount"] = chance.random()
        event["label"] = "fraud" if event["label"] == "c1" and amount > 0.5 else "ok"
    assert accuracy(Driver().send(*events), events, 1000) > 0.95


@pytest.mark.parametrize("form", [" ".join, list, Counter])
def test_the_first_reason_is_the_telling_word(form):
    events, (telling, _) = messages(800, form=form), keywords(4)
    driver = Driver(reasons="always").send(*events)
    for own, event in zip(driver.predictions[-50:], events[-50:], strict=True):
        assert own["reasons"][0]["feature"] == "subject"
        assert own["reasons"][0]["value"] in telling[event["label"]]


def test_an_event_that_is_a_bag_of_words_has_no_limit_on_its_vocabulary():
    words, events = iter(texts.vocabulary(6000)), messages(3000, classes=60, form=Counter)
    events = with_features(events, lambda own: own["subject"] | {"r" + next(words): True})
    driver = Driver(reasons="always").send(*events).restart()
    assert not driver.dead_letters
    assert accuracy(driver, events) > 0.9
    assert len(driver.stream.fields.features) < 300
    named = [
        r["value"] for p in driver.predictions for r in p["reasons"] or [] if "(" in r["feature"]
    ]
    assert named
    assert set(named) <= {name for event in events for name in event["features"]}


def test_lists_in_a_users_own_json_are_tags_unless_an_item_is_named():
    events = messages(800, form=lambda words: ["2026", *words])
    driver = Driver(fields={"label": "label"}).send(*flat(events))
    assert driver.stream.schema.types == {"subject": "text"}
    assert accuracy(driver, events) > 0.9
    named = Driver(fields={"label": "label"}, features={"subject.2": "category"})
    assert named.send(*flat(events[:5])).stream.schema.types["subject.3"] == "category"


@pytest.mark.parametrize("fields", [None, {"label": "label"}])
@pytest.mark.parametrize("form", ["_".join, lambda words: dict.fromkeys(words, 0.3)])
def test_a_setting_makes_any_value_text(form, fields):
    events = messages(800, form=form, fillers=1)
    driver = Driver(features={"subject": "text"}, fields=fields)
    driver.send(*(flat(events) if fields else events))
    assert driver.stream.schema.types == {"subject": "text"}
    assert accuracy(driver, events) > 0.9


def test_names_stay_categories_and_objects_of_numbers_are_no_bags():
    own = [{"city": f"Port {n % 50}", "place": {"floor": 3, "rooms": 2}} for n in range(200)]
    driver = Driver().send(*({"features": features, "label": "a"} for features in own))
    assert not text_features(driver)
    assert driver.unreadable == {"place": 200}


@pytest.mark.parametrize("given", [{"features": {"subject": "category"}}, {"preset": "paper"}])
def test_a_category_that_is_asked_for_has_no_words(given):
    assert not text_features(Driver(**given).send(*messages(100)))


def test_short_phrases_are_categories_too():
    driver = Driver().send(*messages(100, fillers=2))
    assert text_features(driver) == ["subject"]
    assert "subject.rate" in driver.derived


def test_meaningless_text_does_no_harm():
    events, notes = payments(8000), (one["features"] for one in messages(8000, seed=1))
    truth = [event["label"] == "fraud" for event in events[2000:]]
    noisy = with_features(events, lambda features: features | next(notes))
    drivers = (Driver().send(*labelled_late(own, 500)) for own in (events, noisy))
    scores = [roc_auc_score(truth, driver.chances()[2000:]) for driver in drivers]
    assert scores[1] > scores[0] - 0.01


def test_words_that_change_their_meaning_are_learned_again():
    after = [one | {"label": f"c{(int(one['label'][1]) + 1) % 4}"} for one in messages(700, seed=1)]
    assert accuracy(Driver().send(*messages(3000), *after), after) > 0.9


@pytest.mark.parametrize(
    ("value", "short"),
    [
        ("word " * 5000, "word " * 200),
        ("é" * 5000, "é" * 1000),
        ({"category": "c" * 2000}, {"category": "c" * 1000}),
        ([f"tag{n:07}" for n in range(500)], [f"tag{n:07}" for n in range(100)]),
        ({f"tag{n:07}": 1 for n in range(500)}, {f"tag{n:07}": 1 for n in range(100)}),
    ],
)
def test_a_long_value_is_read_up_to_the_limit_and_counted(value, short):
    def run(own):
        events = with_features(payments(60), lambda features: {"a": own} | features)
        return Driver(keeps_journal=True).send(*events[:30]).restart().send(*events[30:])

    long, cut = run(value), run(short)
    assert not long.dead_letters
    assert long.predictions == cut.predictions
    assert +long.stream.questions.cut == {"a": 30}
    assert not +cut.stream.questions.cut
    assert long.restart().state() == cut.state()


def test_an_event_with_many_long_texts_is_served():
    features = {f"t{n}": "a, " * 333 for n in range(250)}
    driver = Driver().send(*[{"id": n, "features": features} for n in range(3)]).restart()
    assert len(driver.predictions) == driver.waiting == 3


@pytest.mark.parametrize("keeps_journal", [False, True])
def test_late_labels_give_the_same_in_any_batches_and_through_restarts(keeps_journal):
    events = messages(1200, classes=30)
    records = list(labelled_late(events, 100))
    whole, parts = Driver().send(*records), Driver(keeps_journal)
    for start in range(0, len(records), 331):
        parts.send(records[start]).send(*records[start + 1 : start + 331]).restart()
    assert parts.predictions == whole.predictions
    assert parts.state() == whole.state()
    assert accuracy(whole, events) > 0.9


def test_the_order_of_two_texts_does_not_matter():
    bodies = (one["features"]["subject"] for one in messages(400, seed=1))
    events = with_features(messages(400), lambda features: features | {"body": next(bodies)})
    turned = with_features(events, lambda features: dict(reversed(features.items())))
    assert Driver().send(*events).predictions == Driver().send(*turned).predictions


def test_wrong_labels_that_are_corrected_leave_no_harm():
    events = messages(2200)
    wrong = [event | {"label": "c0"} for event in events[1000:1800]]
    driver = Driver().send(*events[:1000], *wrong, *map(answer, events[1000:1800]))
    assert accuracy(driver.send(*map(question, events[1800:])), events, 400) > 0.9


def test_a_pause_stops_the_learning_of_words():
    events = messages(2000)
    driver = Driver().send(*events[:1000]).command(Command.PAUSE)
    driver.send(*(event | {"label": "c0"} for event in events[1000:]))
    assert accuracy(driver, events) > 0.9


def test_a_warm_start_knows_the_words():
    saved, events = saved_model(Driver().send(*messages(1000)).stream), messages(200, seed=1)
    assert accuracy(Driver().starting_from(saved).send(*map(question, events)), events) > 0.9


def test_new_words_without_end_take_bounded_memory_and_spare_the_telling_ones(monkeypatch):
    monkeypatch.setattr(weights, "MOST_SLOTS", 2**12)
    junk = iter(texts.vocabulary(30_000))
    events = messages(3000, form=lambda words: " ".join([*words, *(next(junk) for _ in range(10))]))
    driver = Driver().send(*events)
    assert len(driver.stream.models.published.state()["words.heads"]) == 2**12
    assert accuracy(driver, events) > 0.9


def test_text_that_goes_missing_raises_an_alert():
    events = with_features(messages(3000), lambda features: features | {"x": 1})
    broken = with_features(events[2500:], lambda _: {"x": 1, "subject": ""})
    alerts = Driver().send(*events[:2500], *broken).alerts
    assert [(a["problem"], a["feature"]) for a in alerts if a["type"] == "data_quality"] == [
        ("missing", "subject")
    ]


ANY_TEXT = st.text(max_size=30) | st.sampled_from(["\ufdfa" * 9, "\x7f\x00", "a\u0085b", "!?" * 40])
ANY_VALUE = st.recursive(
    ANY_TEXT | st.integers(-(2**63), 2**63) | st.floats(-1e9, 1e9) | st.booleans(),
    lambda own: st.lists(own, max_size=20) | st.dictionaries(ANY_TEXT, own, max_size=5),
    max_leaves=20,
)


@settings(max_examples=60, deadline=None)
@given(st.lists(ANY_VALUE, min_size=2, max_size=4))
def test_any_value_of_a_text_feature_is_served_explained_and_stored(values):
    events = [
        {"id": n, "features": {"t": values[n % len(values)]}, "label": str(n % len(values))}
        for n in range(24)
    ]
    driver = Driver(features={"t": "text"}, reasons="always", limits={"text_length": 25})
    assert len(driver.send(*events).predictions) == 24
    assert driver.state() == driver.restart().state()


def test_a_forgotten_name_is_a_strangers_in_its_words_too():
    chance, words = random.Random(0), texts.vocabulary(300)
    names, model = [" ".join(words[n : n + 3]) for n in range(0, 300, 3)], granulo.Classifier()
    for event in messages(2000):
        name = chance.choice(names)
        label = "fraud" if name in names[70:] else event["label"]
        model.learn_one(event["features"] | {"name": name}, label)
    subject = {"subject": keywords(4)[0]["c2"][0]}
    known, new = (model.predict_proba_one(subject | {"name": own}) for own in (names[70], "A B C"))
    assert known["fraud"] > 10 * new["fraud"]
    model.forget("name", names[70])
    known, new = (model.predict_proba_one(subject | {"name": own}) for own in (names[70], "A B C"))
    assert known == new
    assert max(known, key=known.get) == "c2"


def test_a_poor_text_does_not_spoil_a_good_one():
    events, others = messages(1500, classes=40), iter(messages(1500, seed=1, fillers=3))
    both = with_features(events, lambda own: own | {"title": next(others)["features"]["subject"]})
    alone, together = (accuracy(Driver().send(*own), events, 1200) for own in (events, both))
    assert together > alone - 0.02


def test_a_note_that_only_a_forgotten_customer_wrote_goes_with_her():
    model, rare = granulo.Classifier(), "gift from twelve wombat lane"
    for n in range(300):
        note = rare if n % 30 == 7 else f"the usual note number {n % 3}"
        model.process_one({"email": f"u{n % 30}@example.com", "note": note}, id=n)
        model.label_one(n, "fraud" if note == rare else "ok")
    assert b"wombat" in pickle.dumps(model)
    model.forget("email", "u7@example.com")
    assert b"wombat" not in pickle.dumps(model)
    assert b"u8@example.com" in pickle.dumps(model)


def test_a_few_long_names_are_soon_only_a_category():
    events = payments(1500)
    for event in events:
        event["features"]["term"] = (
            f"more than {['two', 'six', 'ten'][event['id'] % 3]} whole years"
        )
    driver = Driver(reasons="always").send(*events)
    values = {r["value"] for own in driver.predictions[1000:] for r in own["reasons"] or []}
    assert not text_features(driver)
    assert not driver.problems
    assert values.isdisjoint(["more", "than", "two", "six", "ten", "whole", "years"])


def test_a_wide_matrix_of_counts_is_a_bag_of_words():
    junk = iter(texts.vocabulary(3000))
    events = messages(3000, classes=60, form=lambda words: " ".join([*words, "r" + next(junk)]))
    counts = CountVectorizer().fit_transform(event["features"]["subject"] for event in events)
    model, labels = granulo.Classifier(), [event["label"] for event in events]
    model.learn_many(counts[:2800], labels[:2800])
    pairs = zip(model.predict_many(counts[2800:]), labels[2800:], strict=True)
    assert sum(own == label for own, label in pairs) > 180
    assert model.predict_one({"never seen": 1}) in labels
