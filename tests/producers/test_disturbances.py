from itertools import islice

import numpy as np
import orjson
import pytest

from granulo.pipeline.decoding.places import special_paths
from granulo.pipeline.settings import Fields, ProcessorSettings
from granulo.producers import pacing
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Disturbances, SourceError
from tests.support.tables import json_source, rows_of

COUNT = 2000


def source(**wanted):
    return disturb(
        open_source("synthetic:new-class", SourceOptions(limit=COUNT)), Disturbances(**wanted)
    )


def events(**wanted):
    return [row.event for row in rows_of(source(**wanted))]


def pairs(**wanted):
    return list(zip(events(), events(**wanted), strict=True))


def test_a_hidden_label_takes_the_id_with_it():
    rows = list(rows_of(source(hide_labels=0.9)))
    hidden = [(row, plain) for row, plain in zip(rows, events(), strict=True) if row.hidden_label]
    assert len(hidden) / COUNT == pytest.approx(0.9, abs=0.02)
    assert all(
        (row.event.id, row.event.label, row.hidden_label) == (None, None, plain.label)
        for row, plain in hidden
    )


def test_a_delayed_label_follows_that_many_events_later():
    delayed = events(delay_labels=2)
    order = [f"{'label' if event.label else 'event'} {event.id}" for event in delayed]
    assert order[:6] == ["event 1", "event 2", "event 3", "label 1", "event 4", "label 2"]
    assert [e.label for e in delayed if e.label] == [e.label for e in events()]


def test_delays_can_vary_evenly_between_two_counts():
    sent, delays = 0, []
    for item in events(delay_labels="5..14")[:-30]:
        sent += item.label is None
        delays += [sent - int(item.id)] * (item.label is not None)
    assert np.bincount(delays, minlength=15) / len(delays) == pytest.approx(
        [0] * 5 + [0.1] * 10, abs=0.025
    )


def test_a_delay_in_time_follows_the_events_times():
    records = [{"features": [1], "id": n, "label": "a", "ts": 1e9 + 600 * n} for n in range(9)]
    sent = rows_of(disturb(json_source(records), Disturbances(delay_labels="30m")))
    assert [row.event.id for row in sent][:7] == [0, 1, 2, 3, 0, 4, 1]
    untimed = json_source([{"features": [1], "id": 1, "label": "a"}])
    with pytest.raises(SourceError, match="needs the time of each event"):
        list(disturb(untimed, Disturbances(delay_labels="30m")).blocks)


@pytest.mark.parametrize("delay", ["0..40", "10m..3h"])
def test_no_disturbance_depends_on_where_a_block_ends(delay):
    times = 1e9 + np.random.default_rng(0).normal(60, 200, 300).cumsum()
    times[150:] -= 20_000  # as a loop goes back
    records = [
        {"features": [n % 9], "label": "abc"[n % 3], "ts": ts} if n % 50 else b"{"
        for n, ts in enumerate(times.tolist())
    ]
    injections = "90:new-class:c", "200:swap:a,b", "30:shift:x1=2"
    wanted = Disturbances(injections, 0.1, 0.1, 0.1, ("a", "b"), delay)
    whole, cut = (list(rows_of(disturb(json_source(records, n), wanted))) for n in (300, 7))
    assert whole == cut
    order = [row.event for row in whole if row.value != b"{"]
    ids = [event.id for event in order]
    assert all(ids.index(e.id) < n for n, e in enumerate(order) if e.features is None)


@pytest.mark.parametrize("text", ["-5", "9..2", "5..1d", "soon", "1..2..3"])
def test_any_other_delay_is_refused(text):
    with pytest.raises(SourceError, match=f"--delay-labels {text}"):
        source(delay_labels=text)


def test_only_one_class_keeps_its_labels_and_every_event_its_id():
    for plain, event in pairs(only_labels=("C3",)):
        assert (event.id, event.label) == (plain.id, "C3" if plain.label == "C3" else None)
    with pytest.raises(SourceError, match="--only-labels c3 kept no label"):
        events(only_labels=("c3",))


def test_records_of_any_shape_are_disturbed_and_sent_so_that_fields_finds_them():
    fields = Fields(id="order.ref", label="outcome", incumbent="score", incumbent_class="b")
    records = [
        {"order": {"ref": 1, "items": [2, 3]}, "score": 0.5},
        {"order": {"ref": 0}, "outcome": "b", "reviewer": "desk"},
        {"order": {"ref": 2, "items": [4, 5]}, "outcome": "a"},
    ]
    wanted = Disturbances(inject=("1:shift:order.items.1=10",), delay_labels=0)
    blocks = disturb(json_source(records), wanted, ProcessorSettings(fields=fields)).blocks
    sent = [value for block in blocks for value in block.values(special_paths(fields))]
    assert list(map(orjson.loads, sent)) == [
        {"order.ref": 1, "order.items.1": 12, "order.items.2": 3, "score": 0.5},
        {"order.ref": 0, "outcome": "b"},
        {"order.ref": 2, "order.items.1": 14, "order.items.2": 5},
        {"order.ref": 2, "outcome": "a"},
    ]
    again = disturb(
        json_source(sent), Disturbances(hide_labels=1e-9), ProcessorSettings(fields=fields)
    )
    assert [
        value for block in again.blocks for value in block.values(special_paths(fields))
    ] == sent


def test_a_number_beyond_64_bits_is_passed_on():
    record = b'{"features":{"a":1},"ts":%d}' % 10**30
    (row,) = rows_of(disturb(json_source([record]), Disturbances(hide_labels=0.5)))
    assert row.value == record


def test_noise_changes_that_share_of_labels_by_seed():
    changed = [plain.label != noisy.label for plain, noisy in pairs(label_noise=0.2)]
    assert np.mean(changed) == pytest.approx(0.2, abs=0.02)
    assert events(label_noise=0.2) == events(label_noise=0.2) != events(label_noise=0.2, seed=1)


def test_planted_outliers_lie_far_out():
    moved = [list(new.features.values()) for old, new in pairs(plant_outliers=0.05) if old != new]
    assert len(moved) / COUNT == pytest.approx(0.05, abs=0.015)
    assert np.linalg.norm(np.subtract(moved, [5.5, 4.5]), axis=1).min() > 6


def test_a_feature_is_shifted_or_scaled_from_the_chosen_event():
    injections = ("500:shift:x1=-3", "1000:scale:x2=2")
    for number, (old, new) in enumerate(pairs(inject=injections), start=1):
        x1, x2 = old.features.values()
        assert new.features == {
            "x1": x1 - 3 * (number >= 500),
            "x2": x2 * (1 + (number >= 1000)),
        }
    assert list(source(inject=injections).changes()) == [(201, 0), (500, 0), (1000, 0)]


def test_classes_are_swapped():
    before, after = np.split(
        np.array([(a.label, b.label) for a, b in pairs(inject=("901:swap:C1,C3",))]), [900]
    )
    assert {tuple(pair) for pair in before} == {("C1", "C1"), ("C2", "C2"), ("C3", "C3")}
    assert {tuple(pair) for pair in after} == {("C1", "C3"), ("C2", "C2"), ("C3", "C1")}


def test_a_class_is_held_out_until_the_chosen_event():
    labels = [event.label for event in events(inject=("600:new-class:C2",))]
    assert 599 <= labels.index("C2") < 620


def test_json_lines_are_disturbed_too_and_bad_ones_pass_unchanged():
    rows = [b'{"features": [1, [2, 3]], "label": 1.0}', b"{"]
    wanted = Disturbances(inject=("1:scale:x2=-1", "1:no-labels"))
    first, second = rows_of(disturb(json_source(rows), wanted))
    assert (first.value, first.hidden_label) == (b'{"features":{"x1":1,"x2":[-3.0,-2.0]}}', "1")
    assert second.value == rows[1]


@pytest.mark.parametrize(
    "text",
    ["swap:C1,C2", "0:no-labels", "5:shift:x1", "5:shift:x9=1", "5:swap:C1,c2", "9999:no-labels"],
)
def test_an_injection_that_is_malformed_or_changes_nothing_is_an_error(text):
    with pytest.raises(SourceError, match=f"--inject {text}"):
        events(inject=(text,))


def test_pacing_follows_the_times_at_a_speed(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(pacing.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(
        pacing.time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds)
    )
    times = [100, 120, None, 0, 10]  # it starts again at 0, as a loop does
    assert [clock[0] for _ in pacing.at_speed(times, lambda time: time, 10)] == [0, 2, 2, 2, 3]
    assert [clock[0] for _ in islice(pacing.at_rate(times, 4), 3)] == [3, 3.25, 3.5]


def test_labels_that_are_already_late_are_disturbed_too():
    def labels(**wanted):
        rows = rows_of(disturb(source(delay_labels=5), Disturbances(**wanted)))
        return [row.event.label for row in rows if row.event.label]

    assert len(labels(hide_labels=0.9)) == pytest.approx(COUNT / 10, rel=0.2)
    assert np.not_equal(labels(label_noise=0.5), labels()).mean() == pytest.approx(0.5, abs=0.05)
    assert labels(inject=("1:swap:C1,C3",)).count("C3") == labels().count("C1")
