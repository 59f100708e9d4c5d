"""A real Prometheus scrapes a real worker, and answers what the dashboards ask."""

import math
import re
import subprocess
import time
from urllib.parse import urlencode

import orjson
import pytest
import yaml

from harness.processes import free_port, running, wait_for
from tests.grafana.rare_streams import RULES, rare_events
from tests.granulo.test_serve_on_kafka import Server
from tests.support.deployment import http_get
from tests.support.processing import as_bytes
from tests.support.tools import ROOT, require

VARIABLES = {"$__rate_interval": "1m", "$__range": "5m", "$stream": ".*", "$model": ".*"}
STREAM = 'a "quoted"\\ <stream>'
# What needs a rare class, the user's own topics or a server.
SPECIAL = re.compile(
    r"(?<!unless on \(stream\) )granulo_(prevalence|decision|source_off|serve)|topic"
)
MINUTE_MS = 200


def quickened(rules):
    """The rules, with every duration shortened alike."""
    minutes = {"m": 1, "h": 60, "d": 1440}
    duration = re.compile(r"(\[|for: |interval: )(\d+)([mhd])\b")
    return duration.sub(lambda m: f"{m[1]}{int(m[2]) * minutes[m[3]] * MINUTE_MS}ms", rules)


class Prometheus:
    def __init__(self, deployment, worker, server=None):
        config = yaml.safe_load((ROOT / "grafana/prometheus/prometheus.yml").read_text())
        config["global"] = dict.fromkeys(config["global"], f"{MINUTE_MS}ms")
        (deployment.folder / "alerts.yml").write_text(quickened(RULES.read_text()))
        for job, target in zip(config["scrape_configs"], (worker, server), strict=True):
            del job["dns_sd_configs"]
            job["static_configs"] = [{"targets": [f"127.0.0.1:{target.port}"]}] if target else []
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
    assert [
        query for query in queries if bool(prometheus.ask(query)) == bool(SPECIAL.search(query))
    ] == []

    records = [
        orjson.loads(r.value) for r in deployment.records(deployment.events) if r.value != b"{"
    ]
    labels = [record["label"] for record in records if "label" in record]
    predictions = deployment.outputs("predictions", 3000)
    right = [p["prediction"] == label for p, label in zip(predictions, labels, strict=True)]
    model = f'{{model="{predictions[0]["model"]}", stream={orjson.dumps(STREAM).decode()}}}'
    assert prometheus.ask(f"granulo_correct_total{model}") == [sum(right)]
    (accuracy,) = (query for query in queries if query.startswith("min(granulo_accuracy"))
    assert prometheus.ask(accuracy) == [pytest.approx(sum(right[-1000:]) / 1000)]

    metrics = worker.get("/metrics").encode()
    check = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True)
    assert check.returncode == 0, check.stderr


def test_a_rare_class_from_a_source_is_charted_and_its_collapse_and_a_stall_fire(deployment):
    require("prometheus", because="it runs the queries and the rules")
    deployment.create_topic(source := f"{deployment.prefix}.own")
    worker = deployment.worker(own := f"--set=topics.sources={source}")
    server = Server(deployment, own)
    prometheus = Prometheus(deployment, worker.ready(), server)
    events = rare_events(36_000, 0.01, seed=1, gap=3, blind_from=12_000)  # so that some are flagged
    producer = deployment.producer()

    def send(events, seconds_ago=0):
        sent_at = int(1000 * (time.time() - seconds_ago))
        for event in events:
            producer.send(source, as_bytes(event), timestamp_ms=sent_at)
        producer.flush()

    def firing(selector):
        return prometheus.ask(f'count_over_time(ALERTS{{alertstate="firing", {selector}}}[1h])')

    send(events[:11_000], seconds_ago=100)
    wait_for(lambda: prometheus.ask("granulo_latency_seconds_count == 11000"), "the backlog")
    assert prometheus.ask('granulo_latency_seconds_bucket{le="60.0"}') == [0]
    send(events[11_000:12_000])
    server.ready()
    special = [query for query in dashboard_queries() if SPECIAL.search(query)]
    assert len(special) > 15

    def all_have_data():
        server.post({"features": events[0]["features"]})
        return all(map(prometheus.ask, special))

    wait_for(all_have_data, "every panel to have data")
    wait_for(lambda: prometheus.ask("count_over_time(stream:granulo_auc:min[1h]) > 20"), "a past")
    assert firing('stream!=""') == firing('alertname="GranuloSourceStalled"') == []

    send(events[12_000:])
    wait_for(lambda: firing('alertname=~"GranuloAuc.*"'), "the collapse to fire")
    assert prometheus.ask('granulo_accuracy_ratio{model="ensemble"} > 0.98')

    unfinished = deployment.producer(transactional_id=source)
    unfinished.init_transactions()
    unfinished.begin_transaction()
    unfinished.send(source, b"{}").get(30)
    send(events[:10])
    wait_for(lambda: firing(f'alertname="GranuloSourceStalled", topic="{source}"'), "the stall")
    unfinished.abort_transaction()
    wait_for(lambda: not prometheus.ask('ALERTS{alertname="GranuloSourceStalled"}'), "its end")
