"""Prefixes, and asking a registry for their schemas."""

import asyncio
import ssl
import threading
import time
from base64 import b64encode
from uuid import UUID

import orjson
import pytest
from pydantic import ValidationError

from granulo.pipeline.errors import PipelineError, RefusedError
from granulo.pipeline.formats.readers import fetch_schemas
from granulo.pipeline.formats.registry import Registry, RegistryAwayError, RegistrySettings
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.worker.settings import WorkerSettings
from harness.stand_ins import Service, StandInRegistry
from tests.support.formats import avro_record, read
from tests.support.processing import Driver
from tests.support.tools import make_certificate

EVENT = b'{"features": [1], "label": "a"}'
DOCUMENT = orjson.loads(EVENT)
CLIENT = {"client_id": "me", "client_secret": "right-horse"}


def test_the_schema_is_named_by_id_or_guid_in_the_value_or_a_header(registry):
    by_id, guid = registry.add("{}", schemaType="JSON"), UUID(int=7)
    registry.served[f"/schemas/guids/{guid}"] = {"schema": "{}", "schemaType": "JSON"}
    for prefix in (by_id, b"\1" + guid.bytes):
        assert read(prefix + EVENT, registry) == DOCUMENT
        assert read(EVENT, registry, [("__value_schema_id", prefix)]) == DOCUMENT


def test_with_no_registry_the_reason_names_the_setting():
    driver = Driver().send(EVENT, b"\0\0\0\0*" + EVENT, b"\0\0")
    assert [letter["reason"] for letter in driver.dead_letters] == [
        "the record starts with a schema registry's prefix, for schema 42; set registry.url",
        "the record ends within a schema registry's prefix",
    ]
    assert Driver(format="json").send(b"\0\0\0\0*" + EVENT).stream.events == 1


def test_a_schema_that_the_registry_lacks_is_the_records_fault(registry):
    with pytest.raises(RefusedError, match="schema 9 can't be used: the registry has no"):
        read(b"\0\0\0\0\x09" + EVENT, registry)


@pytest.mark.parametrize(
    "answer", [(404, {}), (500, {"error_code": 50001}), (200, "<html>"), (302, {})]
)
def test_no_other_answer_is(answer):
    with (
        Service(lambda _: answer) as service,
        pytest.raises(RegistryAwayError, match=r"registry\.url"),
    ):
        read(b"\0\0\0\0\1" + EVENT, service)


def test_one_that_is_away_is_waited_for_but_not_for_ever(registry):
    record = Record(0, None, registry.add("{}", schemaType="JSON") + EVENT)
    readers = WorkerSettings(registry={"url": registry.url}).readers()
    registry.stop()
    with pytest.raises(PipelineError, match=r"does not answer.*Nothing is lost"):
        asyncio.run(fetch_schemas(readers, Records.of([record]), patience=0))
    threading.Timer(0.2, registry.start).start()
    asyncio.run(fetch_schemas(readers, Records.of([record]), patience=30))
    assert readers.read(record.value, "granulo.events", False, ()) == DOCUMENT


@pytest.mark.slow
def test_tls_and_a_password(tmp_path):
    make_certificate(tmp_path, "server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.both")
    with StandInRegistry(context, f"Basic {b64encode(b'me:right-horse').decode()}") as registry:
        value = registry.add("{}", schemaType="JSON") + EVENT
        given = {
            "url": registry.url,
            "ca_file": "server.pem",
            "username": "me",
            "password": "right-horse",
        }

        def read_with(**changes):
            return read(value, login=given | changes)

        assert read_with() == DOCUMENT
        for change, message in (
            ({"password": "wrong-horse"}, "refused this user"),
            ({"ca_file": None}, "verify"),
        ):
            with pytest.raises(PipelineError, match=message) as caught:
                read_with(**change)
            assert "horse" not in str(caught.value)


@pytest.mark.parametrize(
    "given",
    [
        {"url": "https://me:secret@registry.example"},
        {"url": "file:///etc/passwd"},
        {"url": "http://registry.example", "username": "me", "password": "secret"},
        {"url": "http://registry.example", **CLIENT, "token_url": "https://login.example"},
        {"url": "https://registry.example", **CLIENT, "token_url": "http://login.example"},
    ],
)
def test_settings_that_would_expose_a_password_are_refused(given):
    with pytest.raises(ValidationError):
        RegistrySettings(**given)


def test_the_topics_subject_chooses_among_contexts_and_references_stay_in_theirs(registry):
    def record(name, kind):
        return f'{{"type":"record","name":"{name}","fields":[{{"name":"n","type":"{kind}"}}]}}'

    prefix = registry.add(record("Other", "int"))
    registry.served |= {
        "/schemas/ids/1?subject=granulo.events-value": {
            "schema": record("Row", "Part"),
            "subject": ":.shop:granulo.events-value",
            "references": [{"name": "Part", "subject": "part", "version": 1}],
        },
        "/subjects/part/versions/1": {"schema": record("Part", "boolean")},
        "/subjects/%3A.shop%3Apart/versions/1?deleted=true": {"schema": record("Part", "long")},
    }
    assert read(prefix + b"\4", registry) == {"n": {"n": 2}}


@pytest.mark.parametrize("status", [403, 404])
def test_a_schema_under_another_subject_than_the_topics_is_found(registry, status):
    prefix = registry.add("{}", schemaType="JSON")
    registry.served["/schemas/ids/1?subject=granulo.events-value"] = status, {}
    assert read(prefix + EVENT, registry) == DOCUMENT


@pytest.mark.parametrize("status", [400, 401, 403, 404, 414, 422])
def test_a_working_registrys_refusal_of_one_id_is_the_records_fault(registry, status):
    registry.served["/schemas/ids/9"] = status, {"error_code": status}
    with pytest.raises(RefusedError, match=f"schema 9 can't be used.*status {status}"):
        read(b"\0\0\0\0\x09" + EVENT, registry)


@pytest.mark.parametrize("subjects", [(200, []), (403, {}), (401, {})])
def test_a_user_with_no_right_to_any_subject_gets_no_dead_letter(registry, subjects):
    registry.otherwise, registry.served["/subjects"] = (403, {}), subjects
    with pytest.raises(PipelineError, match="refused this user"):
        read(b"\0\0\0\0\x09" + EVENT, registry)


@pytest.mark.parametrize("status", [401, 403, 500])
def test_one_passing_failure_is_no_dead_letter(status):
    failures = [(status, {})]
    working = 200, {"schema": "{}", "schemaType": "JSON"}
    with Service(lambda _: failures.pop() if failures else working) as service:
        assert read(b"\0\0\0\0\1" + EVENT, service) == DOCUMENT


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_registry_is_never_given_up_on(registry, status):
    registry.served["/schemas/ids/9"] = status, {}
    readers = WorkerSettings(registry={"url": registry.url}).readers()
    with pytest.raises(PipelineError, match="Nothing is lost"):
        asyncio.run(
            fetch_schemas(readers, Records.of([Record(0, None, b"\0\0\0\0\x09")]), patience=0)
        )


def test_one_schema_that_a_working_registry_keeps_failing_on_is_given_up(registry):
    registry.served["/schemas/ids/9"] = 500, {"error_code": 50001}
    readers = WorkerSettings(registry={"url": registry.url}).readers()
    record, start = Record(0, None, b"\0\0\0\0\x09"), time.monotonic()
    asyncio.run(fetch_schemas(readers, Records.of([record]), patience=1.5))
    assert time.monotonic() - start >= 0.75
    with pytest.raises(RefusedError, match="failed on schemas/ids/9"):
        readers.read(record.value, "granulo.events", False, ())


@pytest.mark.parametrize(
    "answer",
    [
        {"schema": '"int"', "references": [{"name": "a"}]},
        {"schema": '"int"', "references": 5},
        {"schema": '"int"', "schemaType": ["AVRO"]},
        {"schema": "<a/>", "schemaType": "XML"},
        {"schema": "[" * 5000},
        {"schema": r'{"type":"record","name":"R","fields":[{"name":"\ud800","type":"int"}]}'},
        {"schema": '{"title": "io.debezium.", "properties": 5}', "schemaType": "JSON"},
        {
            "schema": 'syntax = "proto3"; message A {}',
            "schemaType": "PROTOBUF",
            "references": [{"name": "n" * 300, "subject": "s", "version": 1}],
        },
    ],
)
def test_an_odd_schema_costs_only_its_records(registry, answer):
    registry.served |= {"/schemas/ids/1": answer, "/subjects/s/versions/1": {"schema": "// none"}}
    with pytest.raises(RefusedError, match="schema 1 can't be used"):
        read(b"\0\0\0\0\1\2", registry)


def test_a_bearer_token_comes_from_the_token_server():
    def answer(request):
        names = "Authorization", "target-sr-cluster", "Confluent-Identity-Pool-Id"
        if [request.headers[name] for name in names] != ["Bearer t0", "lsrc-1", "pool-1"]:
            return 401, {}
        return 200, {"schema": "{}", "schemaType": "JSON"}

    def give_token(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        is_known = request.headers["Authorization"].endswith(b64encode(b"me:right-horse").decode())
        return (200, {"access_token": "t0"}) if is_known else (401, {"error": "invalid_client"})

    with Service(answer) as service, Service(give_token) as server:
        value, login = b"\0\0\0\0\1" + EVENT, {"url": service.url, "token_url": server.url} | CLIENT
        with pytest.raises(PipelineError, match=r"refused this user.*registry\.client_id"):
            read(value, login=login)
        login["extensions"] = {"logicalCluster": "lsrc-1", "identityPoolId": "pool-1"}
        assert read(value, login=login) == DOCUMENT
        with pytest.raises(PipelineError, match=r"invalid_client.*registry\.client_id"):
            read(value, login=login | {"client_secret": "wrong-horse"})
        server.stop()
        with pytest.raises(RegistryAwayError, match=r"registry\.token_url"):
            read(value, login=login)


@pytest.mark.parametrize(
    ("value", "headers", "named"),
    [
        (b"\0" + (7).to_bytes(8) + b"\2", (), "Apicurio's own framing, with an id of 8 bytes"),
        (b"\2\4", [("apicurio.value.globalId", (7).to_bytes(8))], "id in a header"),
        (b"\0\2ab\4", [("apicurio.value.contentId", (7).to_bytes(8))], "id in a header"),
        (b"\3\0" + UUID(int=7).bytes + EVENT, (), "AWS Glue"),
        (b"\3\5" + UUID(int=7).bytes + b"x\x9c", (), "AWS Glue"),
    ],
)
def test_other_registries_framings_are_named(registry, value, headers, named):
    for given in (registry, None):
        with pytest.raises(RefusedError, match=named):
            read(value, given, headers)


def test_json_with_apicurios_header_is_read():
    assert read(EVENT, headers=[("apicurio.value.globalId", bytes(8))]) == DOCUMENT


def test_a_schema_that_two_partitions_ask_for_at_once_keeps_its_first_reader(registry, monkeypatch):
    """A kernel may hold the address of the first one's plan."""
    prefix = registry.add(orjson.dumps(avro_record(x="int")).decode())
    readers = WorkerSettings(registry={"url": registry.url}).readers()
    records, ways = Records.of([Record(0, None, prefix + b"\2")]), []

    def overtaken(*given):
        monkeypatch.undo()
        readers.fetch(readers.unknown(records), asker=1)
        ways.append(readers.ways(records).tolist())
        return Registry.schema(*given)

    monkeypatch.setattr(Registry, "schema", overtaken)
    readers.fetch(readers.unknown(records))
    assert ways == [readers.ways(records).tolist()]
