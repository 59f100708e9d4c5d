"""A real Prometheus scrapes a real worker, and answers what the dashboards ask."""

import math
import subprocess
from urllib.parse import urlencode

import orjson
import pytest
import yaml

from harness.processes import free_port, running, wait_for
from tests.support.deployment import http_get
from tests.support.tools import ROOT, require

VARIABLES = {"$__rate_interval": "1m", "$__range": "5m", "$stream": ".*", "$model": ".*"}
STREAM = 'a "quoted"\\ <stream>'


class Prometheus:
    def __init__(self, deployment, worker):
        config = yaml.safe_load((ROOT / "grafana/prometheus/prometheus.yml").read_text())
        config["global"]["scrape_interval"] = "500ms"
        del config["rule_files"]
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
        dashboard = orjson.loads(path.read_bytes())
        yield from (annotation["expr"] for annotation in dashboard["annotations"].get("list", []))
        for panel in dashboard["panels"]:
            assert panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
            yield from (target["expr"] for target in panel["targets"])


def test_every_query_returns_data_and_accuracy_matches_the_predictions(deployment):
    require("prometheus", "promtool", because="they run the dashboards' queries")
    worker = deployment.worker().ready()
    prometheus = Prometheus(deployment, worker)

    def replay(*flags):
        source = "synthetic:new-class", "--limit", 1500, "--rate", 1500, "--delay-labels", 10
        deployment.run("produce", *source, "--stream", STREAM, *flags)

    replay()
    wait_for(lambda: prometheus.ask("granulo_labels_total == 1500"), "the first replay")
    deployment.send([b"{"])
    replay("--inject", "1:swap:C1,C2")
    wait_for(lambda: prometheus.ask("granulo_labels_total == 3000"), "the second replay")

    queries = list(dashboard_queries())
    assert len(queries) > 25
    assert [query for query in queries if not prometheus.ask(query)] == []

    records = [
        orjson.loads(r.value) for r in deployment.records(deployment.events) if r.value != b"{"
    ]
    labels = [record["label"] for record in records if "label" in record]
    predictions = deployment.outputs("predictions", 3000)
    right = [p["prediction"] == label for p, label in zip(predictions, labels, strict=True)]
    model = f'{{model="{predictions[0]["model"]}", stream={orjson.dumps(STREAM).decode()}}}'
    assert prometheus.ask(f"granulo_correct_total{model}") == [sum(right)]
    (accuracy,) = (query for query in queries if query.startswith("min(min") and " - " not in query)
    assert prometheus.ask(accuracy) == [pytest.approx(sum(right[-1000:]) / 1000)]

    metrics = worker.get("/metrics").encode()
    check = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True)
    assert check.returncode == 0, check.stderr
