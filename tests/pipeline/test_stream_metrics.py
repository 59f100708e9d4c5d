from granulo.pipeline.outputs.metrics import streams as module
from granulo.pipeline.outputs.metrics.streams import OVERFLOW, TENURE_SECONDS, StreamMetrics
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.snapshots import MAIN, saved_model
from tests.support.processing import Driver, two_classes

EVENT = {"features": [1, 2], "label": "a"}


def read(metrics, driver, name, now=0):
    metrics.update(driver.processor.streams.values(), now)
    samples = [sample for family in metrics.families() for sample in family.samples]
    return {sample.labels["stream"]: sample.value for sample in samples if sample.name == name}


def test_streams_past_the_bound_share_a_series():
    driver, metrics = Driver(), StreamMetrics(named_streams=2)
    driver.send_keyed([(b"s%d" % number, EVENT) for number in range(50)])
    assert read(metrics, driver, "granulo_events_total") == {"s0": 1, "s1": 1, OVERFLOW: 48}


def test_an_idle_streams_name_goes_to_a_busy_one():
    driver, metrics = Driver(), StreamMetrics(named_streams=1)
    assert read(metrics, driver.send(EVENT, key=b"replay"), "granulo_events_total") == {"replay": 1}
    driver.send(EVENT, key=b"live")
    assert read(metrics, driver, "granulo_events_total", now=TENURE_SECONDS + 1) == {"live": 1}


def test_counters_count_this_process_and_gauges_show_the_whole_stream():
    driver, metrics = Driver().send(*two_classes(50)).restart(), StreamMetrics(named_streams=9)
    assert read(metrics, driver, "granulo_events_total") == {"s": 0}
    assert read(metrics, driver, "granulo_granules")["s"] > 1
    assert read(metrics, driver.send(*two_classes(3)), "granulo_events_total") == {"s": 3}


def test_a_warm_started_streams_counters_start_at_zero():
    history = Driver().send(*two_classes(500), {"features": {"x": 1e6}})
    driver, metrics = Driver(), StreamMetrics(named_streams=9)
    driver.processor = Processor(driver.settings, saved={"s": {MAIN: saved_model(history.stream)}})
    driver.send(two_classes(1)[0])
    expected = {"events": 1, "labels": 1, "correct": 1, "new_classes": 0, "outliers": 0}
    for name, value in expected.items():
        assert read(metrics, driver, f"granulo_{name}_total")["s"] <= value
    assert read(metrics, driver, "granulo_granules_made_total")["s"] <= 3
    assert read(metrics, driver, "granulo_events_total") == {"s": 1}


def test_unreadable_values_name_their_feature_only_in_a_named_stream():
    driver, metrics = Driver(), StreamMetrics(named_streams=1)
    driver.send_keyed([(b"s%d" % n, {"features": {f"f{n}": {}}}) for n in range(50)])
    metrics.update(driver.processor.streams.values(), 0)
    (family,) = [f for f in metrics.families() if f.name == "granulo_unreadable_values"]
    counts = {tuple(sample.labels.values()): sample.value for sample in family.samples}
    assert counts == {("s0", "f0"): 1, ("s0", OVERFLOW): 0, (OVERFLOW, OVERFLOW): 49}


def test_a_stream_that_has_left_keeps_its_counters_and_loses_its_gauges():
    metrics = StreamMetrics(named_streams=9)
    assert read(metrics, Driver().send(EVENT), "granulo_waiting_events") == {"s": 0}
    assert read(metrics, Driver(), "granulo_waiting_events") == {}
    assert read(metrics, Driver(), "granulo_events_total") == {"s": 1}


def test_a_scrape_within_another_counts_nothing_twice(monkeypatch):
    monkeypatch.setattr(module, "SLICE_STREAMS", 2)
    driver, metrics = Driver(), StreamMetrics(named_streams=0)
    driver.send_keyed([(b"s%d" % number, EVENT) for number in range(6)])
    for _ in metrics.updating(driver.processor.streams.values(), 0):
        read(metrics, driver.reset(key=b"s5"), "granulo_events_total")
    assert read(metrics, driver, "granulo_events_total") == {OVERFLOW: 5}
