from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose

from granulo.backtesting.report.classes import class_figures
from granulo.backtesting.report.curves import class_curves
from granulo.models.arrays import NONE
from granulo.models.forecasts import RANK
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts, count_forecasts
from granulo.pipeline.scoring.scores import Confusion
from tests.support.tools import granulo


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_a_report_is_self_contained_and_users_names_stay_text():
    rows = "".join(f"{i % 2 + i % 7 / 10},{('<script>', 'b&c')[i % 2]}\n" for i in range(900))
    Path("<img>.csv").write_text("<img src=x onerror=f()>,label\n" + rows)
    flags = "--inject", "500:swap:<script>,b&c", "--delay-labels", 3, "--hide-labels", 0.1, "--json"
    summary = orjson.loads(granulo("backtest", "<img>.csv", *flags, "--report", "r.html").stdout)
    page = Page("r.html")
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    (model,) = summary["models"].values()
    for expected in ("<script>", "IF <img src=x", "Known changes", f"{model['accuracy']:.1%}"):
        assert expected in page.text
    for expected in ("Precision by recall", "Calibration", "Thresholds", f"{model['auc']:.3f}"):
        assert expected in page.text
    assert summary == orjson.loads(granulo("backtest", "<img>.csv", *flags).stdout)


@pytest.mark.slow
def test_a_stream_with_no_labels_has_a_report():
    granulo("backtest", "-", "--report", "r.html", input='{"features": [1]}\n')
    assert "No event had a label" in Page("r.html").text


def test_curves_of_the_rare_class():
    chances = np.repeat([0.03, 0.4, 0.8], [800, 100, 100])
    labels = np.concatenate([np.arange(800) < 24, np.arange(100) < 40, np.arange(100) < 80]).astype(
        int
    )
    ranks = np.zeros((1000, 2), RANK)
    ranks["label"], ranks["probability"] = [0, 1], np.column_stack([1 - chances, chances])
    counts = ProbabilityCounts.empty(8192).with_classes(2)
    count_forecasts(counts, ranks, labels, np.full(len(labels), NONE), np.arange(2), np.inf)
    curves = class_curves(counts, NONE)
    assert (curves.label, curves.share) == (1, 0.144)
    assert_allclose(curves.calibration, [(80, 80), (40, 40), (3, 3)], atol=0.1)
    assert_allclose(curves.precision_by_recall, [(55.6, 80), (83.3, 60), (100, 14.4)], atol=0.1)


def test_figures_by_class():
    a, b = class_figures(Confusion({("a", "a"): 6, ("a", "b"): 1, ("a", None): 1, ("b", "a"): 2}))
    assert a == ("a", 8, 6 / 8, 6 / 8, 6 / 8, [6, 1], 1)
    assert b == ("b", 2, 0, 0, 0, [2, 0], 0)
