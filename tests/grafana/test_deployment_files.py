import subprocess

import orjson
import pytest
import yaml

from grafana.generate import dashboards
from granulo.cli.main import granulo
from tests.support.tools import ROOT, require

pytestmark = pytest.mark.slow


def test_the_committed_dashboards_are_the_generators():
    committed = {path: path.read_text() for path in (ROOT / "grafana/dashboards").iterdir()}
    assert committed == dashboards(), "run `make dashboards`"


def test_no_figure_shows_a_value_from_before_the_worker_died():
    panels = [panel for text in dashboards().values() for panel in orjson.loads(text)["panels"]]
    queries = [query for panel in panels if panel["type"] == "stat" for query in panel["targets"]]
    assert {(query["instant"], query["range"]) for query in queries} == {(True, False)}


def test_promtool_accepts_the_configuration():
    require("promtool", because="it checks Prometheus's configuration")
    command = ["promtool", "check", "config", ROOT / "grafana/prometheus/prometheus.yml"]
    assert "SUCCESS" in subprocess.check_output(command, text=True)


def test_each_alert_fires_and_stays_quiet():
    require("promtool", because="it tests the alert rules")
    tests = ROOT / "tests/grafana/alert_tests.yml"
    result = subprocess.run(["promtool", "test", "rules", tests], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    groups = yaml.safe_load((ROOT / "grafana/prometheus/alerts.yml").read_text())["groups"]
    alerts = [rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule]
    assert [alert for alert in alerts if alert not in tests.read_text()] == []


def test_grafana_knows_the_scrape_interval():
    source = yaml.safe_load((ROOT / "grafana/provisioning/datasources/prometheus.yml").read_text())
    scraping = yaml.safe_load((ROOT / "grafana/prometheus/prometheus.yml").read_text())
    assert (
        source["datasources"][0]["jsonData"]["timeInterval"]
        == scraping["global"]["scrape_interval"]
    )


@pytest.fixture(scope="module")
def services():
    require("docker-compose", because="it checks docker-compose.yml")
    command = ["docker-compose", "--profile", "serve", "config", "--format", "json"]
    resolved = subprocess.check_output(command, cwd=ROOT)
    return orjson.loads(resolved)["services"]


def test_compose_publishes_ports_on_loopback_only(services):
    assert set(services) == {"kafka", "worker", "serve", "producer", "prometheus", "grafana"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_mounts_what_exists_and_runs_the_kafka_that_is_tested(services):
    mounts = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert all((ROOT / mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")
    version = services["kafka"]["image"].partition(":")[2]
    assert f"<version>{version}</version>" in (ROOT / "scripts/kafka/pom.xml").read_text()


@pytest.mark.parametrize("service", ["worker", "serve", "producer"])
def test_composes_commands_parse(services, service):
    name, *arguments = services[service]["command"]
    assert granulo.commands[name].make_context(name, arguments).params["broker"] == "kafka:19092"
