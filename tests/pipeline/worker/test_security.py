"""Every client against a real broker with SASL_SSL and mutual TLS listeners."""

import os
import subprocess
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from harness.processes import free_port, local_kafka, running, wait_for
from tests.support.tools import GRANULO, granulo, json_lines, require

pytestmark = pytest.mark.kafka

PASSWORD = "correct-horse"
PROPERTIES = """
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},SASL_SSL://127.0.0.1:{sasl},SSL://127.0.0.1:{mutual}
advertised.listeners=PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{sasl},SSL://127.0.0.1:{mutual}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.both
ssl.truststore.type=PEM
ssl.truststore.location={folder}/client.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required \
    user_granulo="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
"""


def make_certificate(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (folder / f"{name}.both").write_text(key.read_text() + certificate.read_text())


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    require("java", "mvn", "openssl", because="this needs a broker of its own, with certificates")
    folder = tmp_path_factory.mktemp("secured")
    for name in ("broker", "client"):
        make_certificate(folder, name)
    (folder / "password").write_text(f"{PASSWORD}\r\n")
    port, sasl, mutual = free_port(), free_port(), free_port()
    values = {
        "port": port,
        "controller": port + 1,
        "sasl": sasl,
        "mutual": mutual,
        "folder": folder,
    }
    security = "org.apache.kafka.common.security"
    (folder / "extra.properties").write_text(
        PROPERTIES.format(**values, security=security, password=PASSWORD)
    )

    with local_kafka(folder, port) as plain:
        with closing(KafkaAdminClient(bootstrap_servers=plain)) as admin:
            user = UserScramCredentialUpsertion("granulo", ScramMechanism.SCRAM_SHA_512, PASSWORD)
            admin.alter_user_scram_credentials([user])
        trust = {"ca_file": folder / "broker.pem"}
        login = trust | {"username": "granulo"}
        yield SimpleNamespace(
            folder=folder,
            plain=(f"127.0.0.1:{sasl}", login | {"password": PASSWORD}),
            scram=(
                f"127.0.0.1:{sasl}",
                login | {"mechanism": "SCRAM-SHA-512", "password_file": folder / "password"},
            ),
            mutual=(
                f"127.0.0.1:{mutual}",
                trust | {"cert_file": folder / "client.pem", "key_file": folder / "client.key"},
            ),
        )


def environment(broker, security):
    variables = {f"GRANULO_SECURITY__{name.upper()}": str(v) for name, v in security.items() if v}
    return os.environ | variables | {"GRANULO_BROKER": broker}


@pytest.mark.parametrize("way", ["plain", "scram", "mutual"])
def test_the_pipeline_runs_and_logs_no_secret(secured, way, tmp_path):
    env, log = environment(*getattr(secured, way)) | {"GRANULO_PREFIX": way}, tmp_path / "log"
    with ExitStack() as stack:
        worker = stack.enter_context(running([*GRANULO, "-v", "worker"], log, env=env))
        produced = granulo("-v", "produce", "synthetic:sea", "--limit", 20, env=env)
        wait_for(lambda: "Serving partitions" in log.read_text() or worker.poll(), "the worker")
        assert worker.poll() is None, log.read_text()
        followed = granulo("-v", "tail", "--from", "earliest", "--limit", 20, env=env)
    assert len(json_lines(followed.stdout)) == 20
    assert PASSWORD not in log.read_text() + produced.stderr + followed.stderr


@pytest.mark.parametrize(
    ("way", "change", "message"),
    [
        ("plain", {"password": "wrong-horse"}, "refused the user name or password"),
        ("scram", {"password": "wrong-horse"}, "refused the user name or password"),
        ("plain", {"ca_file": None}, "certificate that is not trusted"),
        ("mutual", {"cert_file": None, "key_file": None}, "needs a client certificate"),
    ],
)
def test_a_wrong_secret_or_certificate_gets_a_plain_message(secured, way, change, message):
    broker, security = getattr(secured, way)
    (line,) = granulo(
        "worker", env=environment(broker, security | change), fails=True
    ).stderr.splitlines()
    assert message in line
    assert "horse" not in line


def test_a_password_on_the_command_line_is_refused():
    error = granulo(
        "backtest", "uci:iris", "--set", f"security.password={PASSWORD}", fails=True
    ).stderr
    assert "GRANULO_SECURITY__PASSWORD" in error
    assert PASSWORD not in error
