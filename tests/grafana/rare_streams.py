"""Streams with a rare class, and the alerts that their metrics fire under a simulated clock."""

import re
import subprocess
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import orjson

from granulo.pipeline.outputs.metrics.streams import StreamMetrics
from tests.support.processing import Driver, labelled_late
from tests.support.tools import ROOT

RULES = ROOT / "grafana/prometheus/alerts.yml"


def rare_events(count, share, seed, gap=2.0, blind_from=None):
    """Fraud lies `gap` deviations out. From `blind_from` on it looks like any other event."""
    random = np.random.default_rng(seed)
    is_fraud, rows = random.random(count) < share, random.normal(size=(count, 3))
    rows[:blind_from, 0] += gap * is_fraud[:blind_from]
    return [
        {"id": number, "features": row, "label": "fraud" if fraud else "ok"}
        for number, (row, fraud) in enumerate(zip(rows.round(3).tolist(), is_fraud, strict=True))
    ]


def scrapes(name, events, each_minute, **settings):
    """By series, the value at each minute. The labels are a minute late."""
    driver, metrics, series = Driver(**settings), StreamMetrics(1), defaultdict(dict)
    records = labelled_late(events, each_minute)
    for minute in range(len(events) // each_minute):
        driver.send(*islice(records, 2 * each_minute), key=name.encode()).predictions.clear()
        metrics.update(driver.processor.streams.values(), 60 * minute)
        for sample in (one for family in metrics.families() for one in family.samples):
            labels = ",".join(f'{label}="{value}"' for label, value in sample.labels.items())
            series[f"{sample.name}{{{labels}}}"][minute] = sample.value
    return series


def fired(series):
    """By stream, every alert that was firing at any time."""
    minutes = range(max(max(values) for values in series.values()) + 1)
    inputs = [
        {"series": name, "values": " ".join(f"{values.get(minute, '_')}" for minute in minutes)}
        for name, values in series.items()
    ]
    firing = 'count_over_time(ALERTS{alertstate="firing", stream!=""}[1y])'
    ask = {"expr": f"count by (alertname, stream) ({firing})", "eval_time": f"{minutes[-1]}m"}
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [ask]}
    Path("test.yml").write_bytes(orjson.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    # It expects no alert, so promtool's complaint lists them.
    result = subprocess.run(["promtool", "test", "rules", "test.yml"], capture_output=True)
    said, alerts = (result.stdout + result.stderr).decode(), defaultdict(set)
    for alert, stream in re.findall(r'alertname="(\w+)", stream="([^"]*)"', said):
        alerts[stream].add(alert)
    assert bool(alerts) == bool(result.returncode), said
    return dict(alerts)
