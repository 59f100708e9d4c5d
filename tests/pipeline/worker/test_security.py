"""Every client against a real broker with SASL_SSL and mutual TLS listeners."""

import os
import re
import time
from base64 import b64encode, urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import orjson
import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness.processes import free_port, local_kafka, running, wait_for
from harness.stand_ins import Service
from tests.support.deployment import Deployment
from tests.support.processing import as_bytes, two_classes
from tests.support.tools import GRANULO, granulo, json_lines, make_certificate, require

pytestmark = pytest.mark.kafka

PASSWORD = "correct-horse"
TOKEN_SECONDS = 6
PROPERTIES = """
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},SASL_SSL://127.0.0.1:{sasl},SSL://127.0.0.1:{mutual}
advertised.listeners=PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{sasl},SSL://127.0.0.1:{mutual}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.both
ssl.truststore.type=PEM
ssl.truststore.location={folder}/client.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\
    {security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:granulo;User:CN=client
listener.name.sasl_ssl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required \
    user_granulo="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
"""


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
            unguarded=plain,
            sasl=(f"127.0.0.1:{sasl}", trust),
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


class TokenServer(Service):
    """Its tokens are unsigned, which a broker takes unless it is given a validator."""

    def __init__(self):
        super().__init__(self._issue)
        self.issued = []

    def _issue(self, request):
        form = request.rfile.read(int(request.headers["Content-Length"]))
        login = f"Basic {b64encode(b'team:' + PASSWORD.encode()).decode()}"
        if (request.headers["Authorization"], form) != (login, b"grant_type=client_credentials"):
            return 401, {"error": "invalid_client"}
        parts = (
            {"alg": "none"},
            {"sub": "team", "iat": time.time() - 1, "exp": time.time() + TOKEN_SECONDS},
        )
        token = (
            ".".join(urlsafe_b64encode(orjson.dumps(part)).decode().rstrip("=") for part in parts)
            + "."
        )
        self.issued.append(token)
        return 200, {"access_token": token, "expires_in": TOKEN_SECONDS}


def grant(admin, kind, name, *operations):
    pattern = ResourcePattern(ResourceType[kind], name)
    acls = [
        ACL("User:team", "*", ACLOperation[o], ACLPermissionType.ALLOW, pattern) for o in operations
    ]
    assert not admin.create_acls(acls)["failed"]


def test_every_command_runs_on_oauth_with_only_the_documented_rights(secured, tmp_path):
    with ExitStack() as stack:
        server = stack.enter_context(TokenServer())
        owner = Deployment(secured.unguarded, "acl", tmp_path, stack)
        broker, trust = secured.sasl
        login = {"mechanism": "OAUTHBEARER", "token_url": server.url, "client_id": "team"}
        env = environment(broker, trust | login | {"client_secret": PASSWORD})
        Path("granulo.toml").write_text(
            'prefix = "acl"\ngroup = "granted"\ncheckpoint_seconds = 0.3\n'
            '[topics]\nsources = "orders"'
        )

        def run(*arguments, **options):
            return granulo(*arguments, env=env, **options)

        wrong = env | {"GRANULO_SECURITY__CLIENT_SECRET": "wrong-horse"}
        assert (
            "gave no token (status 401, 'invalid_client')"
            in granulo("check", env=wrong, fails=True).stderr
        )
        for topic in ("orders", "extra"):
            owner.create_topic(topic)
        for topic in ("events", "predictions", "alerts", "dead-letters"):
            owner.create_topic(f"acl.{topic}")
        owner.create_topic(owner.changelog, **{"cleanup.policy": "compact"})
        owner.create_topic("acl-models-history", **{"cleanup.policy": "compact"})
        grant(owner.admin, "GROUP", "granted", "READ")
        grant(owner.admin, "TOPIC", owner.changelog, "READ", "WRITE")
        assert "lacks the right Describe on topic orders" in run("worker", fails=True).stderr
        missing = re.findall(
            r"^FIX  Grant this user (.*)\.$", run("check", fails=True).stdout, re.MULTILINE
        )
        assert sorted(missing) == [
            "DescribeConfigs on topic acl-models-changelog",
            "Read and Write on topic acl.events",
            "Read on group granted-relay",
            "Read on topic orders",
            "Write on topic acl-models-history",
            *(f"Write on topic acl.{name}" for name in ("alerts", "dead-letters", "predictions")),
        ]
        others = "acl.predictions", "extra", "acl-models-history"
        for line in [*missing, *(f"Read on topic {name}" for name in others)]:
            operations, kind, name = re.fullmatch(r"(.*) on (\w+) (.*)", line).groups()
            operations = operations.upper().replace("CONFIGS", "_CONFIGS").split(" AND ")
            grant(owner.admin, kind.upper(), name, *operations)

        events = [as_bytes(event) for event in two_classes(30)]
        owner.send(events, topic="orders")
        owner.send(events, topic="extra")
        worker = stack.enter_context(
            running([*GRANULO, "-v", "worker"], log := tmp_path / "log", env=env)
        )
        relay = stack.enter_context(running([*GRANULO, "relay", "extra"], log, env=env))
        owner.outputs("predictions", 60)
        began = time.monotonic()
        commands = "check", "streams", "rules acl", "export acl acl.model", "backtest kafka:orders"
        commands += "produce uci:iris", "tail --from earliest --limit 60", "reset s --yes"
        wait_for(lambda: "acl" in run("streams").stdout, "a checkpoint")
        with ThreadPoolExecutor(2) as pool:
            printed = [
                done.stdout + done.stderr for done in pool.map(lambda c: run(*c.split()), commands)
            ]
        wait_for(lambda: "reset" in run("snapshots", "s").stdout, "the reset")
        for command in ("rollback s --to 1 --yes", "pause acl"):
            run(*command.split())
        time.sleep(max(began + 2 * TOKEN_SECONDS - time.monotonic(), 0))  # its first tokens expire
        owner.send(events, topic="orders")
        owner.outputs("predictions", 60 + 150 + 30)
        assert (worker.poll(), relay.poll()) == (None, None), log.read_text()[-3000:]
    said = log.read_text() + "".join(printed)
    assert not any(secret in said for secret in (PASSWORD, *server.issued))


def test_a_password_on_the_command_line_is_refused():
    error = granulo(
        "backtest", "uci:iris", "--set", f"security.password={PASSWORD}", fails=True
    ).stderr
    assert "GRANULO_SECURITY__PASSWORD" in error
    assert PASSWORD not in error
