import pytest

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.outputs.metrics.readings import ratios
from granulo.pipeline.storage.model_files import saved_file
from tests.support.processing import Driver, payments, question


@pytest.mark.parametrize("way", ["s", "*", "command"])
def test_after_a_warm_start_the_gauges_show_only_live_results(way):
    *events, last = payments(2301)
    file, driver = saved_file(Driver().send(*events[:2000]).stream), Driver()
    if way == "command":
        driver.command(Command.START, file)
    else:
        driver.starting_from(file, way)
    gauges = ratios(driver.send(question(last)).restart().stream)
    known = {"published", "sampled_ratio", "prevalence_ratio", "estimated_accuracy"}
    assert {metric for metric, *_ in gauges} == known
    confidence = pytest.approx(driver.predictions[0]["confidence"], abs=1e-3)
    assert gauges["estimated_accuracy", "ensemble"] == confidence

    for event in events[2000:]:  # so that the live results differ from the saved ones
        event["label"] = "ok" if event["label"] == "fraud" else "fraud"
    gauges = ratios(driver.send(*events[2000:2060]).stream)
    pairs = zip(events[2000:], driver.predictions[1:], strict=False)
    right = sum(event["label"] == made["prediction"] for event, made in pairs)
    assert gauges["accuracy_ratio", "ensemble"] == right / 60
