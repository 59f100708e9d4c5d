"""A real Prometheus scrapes a real worker, and answers what the dashboards ask."""

import math
import subprocess
from urllib.parse import urlencode

import orjson
import pytest
import yaml

from benchmarks.processes import free_port, running, wait_for
from tests.support.deployment import http_get
from tests.support.tools import ROOT, require

VARIABLES = {"$__rate_interval": "1m", "$__range": "5m", "$stream": ".*", "$model": ".*"}
STREAM = 'a "quoted"\\ <stream>'


class Prometheus:
    def __init__(self, deployment, worker):
        config = yaml.safe_load((ROOT / "grafana/prometheus/prometheus.yml").read_text())
        config["global"]["scrape_interval"] = "500ms"
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{worker.port}"]}]
        (deployment.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self._address = f"127.0.0.1:{free_port()}"
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
        command.append(f"--web.listen-address={self._address}")
        deployment.stack.enter_context(running(command, deployment.folder / "prometheus.log"))

    def ask(self, query):
        """The finite values in the answer."""
        for variable, value in VARIABLES.items():
            query = query.replace(variable, value)
        answer = http_get(f"http://{self._address}/api/v1/query?{urlencode({'query': query})}")
        series = orjson.loads(answer)["data"]["result"] if answer else []
        return [value for one in series if math.isfinite(value := float(one["value"][1]))]


def dashboard_queries():
    for path in (ROOT / "grafana/dashboards").iterdir():
        for panel in orjson.loads(path.read_bytes())["panels"]:
            assert panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
            yield from (target["expr"] for target in panel["targets"])


def test_every_query_returns_data_and_accuracy_matches_the_predictions(deployment):
    require("prometheus", "promtool", because="they run the dashboards' queries")
    worker = deployment.worker().ready()
    prometheus = Prometheus(deployment, worker)
    wait_for(lambda: prometheus.ask("up == 1"), "the first scrape")
    deployment.run(
        "produce", "synthetic:new-class", "--limit", 3000, "--rate", 1000, "--stream", STREAM
    )
    deployment.send([b"{"])
    wait_for(lambda: prometheus.ask("sum(granulo_dead_letters_total) == 1"), "the dead letter")
    wait_for(lambda: prometheus.ask("granulo_events_total == 3000"), "the last event")

    queries = list(dashboard_queries())
    assert len(queries) > 10
    assert [query for query in queries if not prometheus.ask(query)] == []

    events = [
        orjson.loads(r.value) for r in deployment.records(deployment.events) if r.value != b"{"
    ]
    predictions = deployment.outputs("predictions", 3000)
    right = [p["prediction"] == e["label"] for p, e in zip(predictions, events, strict=True)]
    model = f'{{model="{predictions[0]["model"]}", stream={orjson.dumps(STREAM).decode()}}}'
    assert prometheus.ask(f"granulo_correct_total{model}") == [sum(right)]
    assert prometheus.ask(f"granulo_accuracy_ratio{model}") == [
        pytest.approx(sum(right[-1000:]) / 1000)
    ]

    check = subprocess.run(
        ["promtool", "check", "metrics"],
        input=worker.get("/metrics"),
        text=True,
        capture_output=True,
    )
    assert check.returncode == 0, check.stderr
