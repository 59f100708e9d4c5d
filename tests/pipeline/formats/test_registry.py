"""Prefixes, and asking a registry for their schemas."""

import asyncio
import ssl
import threading
from base64 import b64encode
from uuid import UUID

import pytest
from pydantic import ValidationError

from granulo.pipeline.errors import PipelineError, RefusedError
from granulo.pipeline.formats.readers import fetch_schemas
from granulo.pipeline.formats.registry import RegistryAwayError, RegistrySettings
from granulo.pipeline.records import Record
from granulo.pipeline.worker.settings import WorkerSettings
from harness.stand_ins import Service, StandInRegistry
from tests.support.formats import read
from tests.support.processing import Driver
from tests.support.tools import make_certificate

EVENT = b'{"features": [1], "label": "a"}'


def test_the_schema_is_named_by_id_or_guid_in_the_value_or_a_header(registry):
    by_id, guid = registry.add("{}", schemaType="JSON"), UUID(int=7)
    registry.served[f"/schemas/guids/{guid}"] = {"schema": "{}", "schemaType": "JSON"}
    for prefix in (by_id, b"\1" + guid.bytes):
        assert read(prefix + EVENT, registry) == EVENT
        assert read(EVENT, registry, [("__value_schema_id", prefix)]) == EVENT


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
        asyncio.run(fetch_schemas(readers, [record], patience=0))
    threading.Timer(0.2, registry.start).start()
    asyncio.run(fetch_schemas(readers, [record], patience=30))
    assert readers.read(record.value, (), is_label=False) == EVENT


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
            readers = WorkerSettings(registry=given | changes).readers()
            readers.fetch({value[:5]})
            return readers.read(value, (), is_label=False)

        assert read_with() == EVENT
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
    ],
)
def test_settings_that_would_expose_a_password_are_refused(given):
    with pytest.raises(ValidationError):
        RegistrySettings(**given)
