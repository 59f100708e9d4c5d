"""What each path answers."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import quote

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.flattening import INCOMPLETE
from granulo.pipeline.decoding.values import EVENT, Values
from granulo.pipeline.errors import Cause, RefusedError, quoted
from granulo.pipeline.formats.schema import pack, parse_json
from granulo.pipeline.outputs.predictions import ENCODER
from granulo.pipeline.scoring.problems import renamings
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.serving.batching import Batcher
from granulo.serving.served import ModelSource, Served

log = logging.getLogger(__name__)

LOCAL_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
BODY_SECONDS = 10
MOST_HEADER = 1000  # characters
BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1


class RequestError(Exception):
    def __init__(self, status: int, problem: str) -> None:
        super().__init__(problem)
        self.status = status


class Routes(Collector):
    """It answers the requests from the models of a `ModelSource`, and holds their metrics."""

    def __init__(self, source: ModelSource, settings: WorkerSettings, token: str) -> None:
        self._source, self._settings = source, settings
        self._token = token.encode()
        self._decoder, self._decodes_with = Decoder(source.settings), source.settings
        self._batcher = Batcher()
        self._renamed: set[tuple[str, str]] = set()  # the streams and features in the log
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "granulo_serve_requests", "Requests to predict.", ["status"], registry=registry
        )
        self._seconds = Histogram(
            "granulo_serve_seconds", "Spent on each.", buckets=BUCKETS, registry=registry
        )
        registry.register(self)
        ProcessCollector(registry=registry)

    def application(self) -> web.Application:
        app = web.Application(client_max_size=self._settings.limits.record_bytes)
        app.router.add_post("/predict", self._predict)
        app.router.add_get("/metrics", make_aiohttp_handler(self._registry))
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        return app

    def collect(self) -> Iterator[Metric]:
        """No stream is named, since this path needs no token."""
        now = self._source.status()
        yield GaugeMetricFamily("granulo_serve_streams", "Streams in memory.", now.streams)
        yield CounterMetricFamily("granulo_serve_loads", "Files or checkpoints loaded.", now.loads)
        yield GaugeMetricFamily("granulo_serve_lag_records", "Offsets not yet applied.", now.lag)
        yield CounterMetricFamily(
            "granulo_serve_disagreements", "With a worker's checkpoint.", now.disagreements
        )
        if now.as_of is not None:
            age = max(time.time() - now.as_of, 0)
            yield GaugeMetricFamily("granulo_serve_model_age_seconds", "Of the oldest.", age)

    async def _health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readiness(self, _: web.Request) -> web.Response:
        if self._source.is_ready:
            return web.Response(text="ready\n")
        return web.Response(status=503, text="reading the models\n")

    async def _predict(self, request: web.Request) -> web.Response:
        started, headers, is_list = time.perf_counter(), {}, False
        try:
            self._check_caller(request)
            document = await self._document(request)
            is_list = type(document) is list
            documents = document if is_list else [document]
            events = self._events(documents, self._source.settings)
            served = self._served(request.query.get("stream"), events)
            if (own := served.previewer.stream.settings) is not self._decodes_with:
                events = self._events(documents, own)  # the workers are changing their settings
            made = await self._predictions(served, events) if document != [] else b""
            status, body = 200, b"[%b]" % made if is_list else made
            headers["Granulo-Model-Age"] = f"{max(time.time() - served.as_of, 0):.0f}"
            if documents and (renamed := self._renamings(served, events)):
                headers["Granulo-Renamed"] = ",".join(map(quote, renamed))[:MOST_HEADER]
            if served.offset is not None:
                headers["Granulo-Offset"] = str(served.offset)
        except RefusedError as refusal:
            problem = f"event {refusal.position + 1}: " * is_list + str(refusal)
            status, body = 422, ENCODER.encode({"error": problem})
        except RequestError as error:
            status, body = error.status, ENCODER.encode({"error": str(error)})
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        except Exception:
            log.exception("A request to predict has failed.")
            status, body = 500, ENCODER.encode({"error": "an internal error; see the server's log"})
        self._requests.labels(status).inc()
        self._seconds.observe(time.perf_counter() - started)
        return web.Response(
            body=body, status=status, headers=headers, content_type="application/json"
        )

    async def _predictions(self, served: Served, events: Values) -> bytes:
        data, ends, _ = await self._batcher.predict(served.previewer, events)
        text = data.data
        return b",".join([text[start:end] for start, end in pairwise([0, *ends.tolist()])])

    def _renamings(self, served: Served, events: Values) -> list[str]:
        """Name the features that the first event seems to have under other names."""
        stream, given = served.previewer.stream, dict(events.features(0))
        found = renamings(stream.schema, stream.models.alarms.monitor, given)
        for name, message in found.items():
            if (stream.name, name) not in self._renamed:
                self._renamed.add((stream.name, name))
                log.warning("In a request for %s: %s", quoted(stream.name), message)
        return list(found)

    def _check_caller(self, request: web.Request) -> None:
        if self._token:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            given = token.lstrip(" ").encode(errors="replace")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given, self._token):
                raise RequestError(401, "give the token, as in Authorization: Bearer TOKEN")
        elif not LOCAL_HOST.fullmatch(request.host):  # or any web page could reach it, by its name
            raise RequestError(403, "with no token set, the header Host must name this machine")

    async def _document(self, request: web.Request) -> Any:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                return parse_json(await request.read())
        except web.HTTPRequestEntityTooLarge:
            most = self._settings.limits.record_bytes
            problem = f"the body has over {most} bytes (limits.record_bytes)"
            raise RequestError(413, problem) from None
        except TimeoutError:
            raise RequestError(408, f"the body took over {BODY_SECONDS} s") from None
        except ConnectionError:  # a caller that gives up is no fault of the server's
            raise RequestError(400, "the body was cut short") from None
        except (ValueError, web.RequestPayloadError) as error:
            raise RequestError(400, f"the body is not valid JSON: {error}") from None

    def _events(self, documents: list[Any], settings: ProcessorSettings) -> Values:
        if len(documents) > (most := self._settings.serve.events):
            raise RequestError(413, f"the list has over {most} events (serve.events)")
        if settings is not self._decodes_with:
            self._decoder, self._decodes_with = Decoder(settings), settings
        packed = [pack(one if type(one) is dict else {}) for one in documents]
        events = self._decoder.of_packed(packed, is_own_form=False)
        for position, kind in enumerate(events.table.items["kind"].tolist()):
            if kind != EVENT:
                refusal = self._refusal(documents[position], events, position)
                refusal.position = position
                raise refusal
        events.table.items["sent_at"] = time.time_ns() // 10**6  # as a producer would stamp them
        return events

    def _refusal(self, document: Any, events: Values, position: int) -> RefusedError:
        if type(document) is not dict:
            return RefusedError(Cause.MALFORMED, "an event must be a JSON object")
        if position in events.refusals and events.table.items[position]["problem"] != INCOMPLETE:
            return events.refusals[position].copy()
        problem = "it has no features" if self._decodes_with.paths else "features is missing"
        return RefusedError(Cause.BAD_FIELD, problem)

    def _served(self, name: str | None, events: Values) -> Served:
        source = self._source
        if not source.is_ready:
            raise RequestError(503, "the models are still being read")
        if name is None:
            named = range(len(events.records) if source.settings.stream_path else 0)
            names = [*set(map(events.stream, named)) - {None}] or source.two_names()
            if len(names) > 1:
                raise RequestError(400, "there are several streams; choose one with ?stream=NAME")
            name = f"{names[0]}" if names else ""
        if (served := source.find(name)) is None:
            problem = f"there is no stream {quoted(name) if name else 'yet'}"
            if len(others := source.two_names()) == 1:
                problem += f"; to ask the only one, add ?stream={quote(others[0])}"
            raise RequestError(404, problem)
        return served
