"""The manifests, as Kustomize builds them. No cluster runs them."""

import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from granulo.cli.settings import load_settings
from tests.support.tools import ROOT, require


@pytest.fixture(scope="module")
def built():
    require("kustomize", because="it builds the Kubernetes manifests")
    text = subprocess.check_output(["kustomize", "build", ROOT / "kubernetes"], text=True)
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


@pytest.mark.parametrize("kind", ["ConfigMap", "Deployment", "Service"])
def test_they_fit_the_schema_strictly(built, kind):
    kubernetes_validate.validate(built[kind], "1.37", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(built[kind] | {"stray": 1}, "1.37", strict=True)


def test_the_monitor_the_service_the_pod_and_its_settings_agree(built):
    pod, service, monitor = (
        built["Deployment"]["spec"]["template"],
        built["Service"],
        built["ServiceMonitor"],
    )
    (container,), (port,) = pod["spec"]["containers"], service["spec"]["ports"]
    labels = service["metadata"]["labels"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert labels[monitor["spec"]["jobLabel"]] == "granulo"  # as the alert rules expect
    assert monitor["spec"]["endpoints"][0]["port"] == port["name"]
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert pod["spec"]["volumes"][0]["configMap"]["name"] == built["ConfigMap"]["metadata"]["name"]

    name = Path(container["args"][-1]).name
    Path(name).write_text(built["ConfigMap"]["data"][name])
    port_number = load_settings({"config": name}).metrics_port
    assert container["ports"] == [{"name": port["targetPort"], "containerPort": port_number}]


def test_a_worker_that_holds_every_partition_at_its_limit_fits_in_its_pod():
    settings = load_settings({"config": ROOT / "kubernetes/granulo.toml"})
    pod = yaml.safe_load((ROOT / "kubernetes/worker.yaml").read_text())["spec"]["template"]["spec"]
    gibibytes = int(pod["containers"][0]["resources"]["limits"]["memory"].removesuffix("Gi"))
    state = settings.topics.partitions * settings.limits.partition_bytes
    assert 2**29 + 3 * state <= gibibytes * 2**30


def test_a_services_variables_are_no_settings(monkeypatch, caplog):
    for name, value in {
        "PORT": "tcp://10.0.0.1:9108",
        "SERVICE_HOST": "10.0.0.1",
        "SERVICE_PORT_METRICS": "9108",
        "PORT_9108_TCP_ADDR": "10.0.0.1",
    }.items():
        monkeypatch.setenv(f"GRANULO_METRICS_{name}", value)
    assert (load_settings({}).metrics_port, caplog.text) == (None, "")
