"""A worker on Avro from a source topic, beside one on its own JSON topic."""

import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import click
import fastavro
import numpy as np
import orjson
import psutil

from benchmarks.backlog import event_values, fill
from benchmarks.speed.contest import FASTEST
from benchmarks.tables import print_header, print_row
from granulo.pipeline.kafka.cluster import admin_client
from harness.installation import Installation
from harness.processes import local_kafka
from harness.stand_ins import StandInRegistry
from harness.versions import HERE, Version, beside_option

SOURCE_PARTITIONS = 12
BESIDE_SHARE = 1 / 3  # of the backlog, for the other version, which may be far slower


def as_avro(values: list[bytes], registry: StandInRegistry, **more: str) -> Iterator[bytes]:
    """Each record ends with the texts in `more`."""
    events = map(orjson.loads, values)
    records = [{"id": e["id"], "label": e["label"], **e["features"], **more} for e in events]
    kinds: dict[str, object] = dict.fromkeys(records[0], "double")
    kinds |= dict.fromkeys(("id", *more), "string") | {"label": ["null", "string"]}
    schema = {
        "type": "record",
        "name": "Event",
        "fields": [{"name": n, "type": k} for n, k in kinds.items()],
    }
    prefix, parsed = registry.add(orjson.dumps(schema).decode()), fastavro.parse_schema(schema)
    for record in records:
        fastavro.schemaless_writer(avro := io.BytesIO(), parsed, record)
        yield prefix + avro.getvalue()


def _rates(
    site: Installation, version: Version, events: int, *variables: str
) -> tuple[float, float]:
    """By the CPU's time and by the clock's, from when it is ready until the last prediction."""
    worker = site.worker("env", *variables, version=version).serving()
    process = psutil.Process(worker.process.pid)
    began, before = time.monotonic(), sum(process.cpu_times()[:2])
    while site.size(site.names.predictions) < events:
        worker.check()
        time.sleep(0.2)
    return events / (sum(process.cpu_times()[:2]) - before), events / (time.monotonic() - began)


def _round(
    broker: str, folder: Path, version: Version, plain: list[bytes], events: int
) -> tuple[float, ...]:
    """Each backlog is timed whole, since the copies run ahead of the predictions."""
    with ExitStack() as stack:
        site = Installation(broker, folder, 1, stack)
        fill(broker, site.names.events, 0, ((b"s", v) for v in islice(cycle(plain), events)))
        own = _rates(site, version, events)
    with StandInRegistry() as registry, ExitStack() as stack:
        site = Installation(broker, folder, 1, stack)
        topic, share = f"{site.settings.prefix}-payments", events // SOURCE_PARTITIONS
        with admin_client(site.settings) as admin:
            options = {"num_partitions": SOURCE_PARTITIONS}
            admin.create_topics({topic: options}, wait_for_metadata=True)
        framed = enumerate(cycle(as_avro(plain, registry)))
        entries = ((b"card-%d" % (number % 9973), value) for number, value in framed)
        for partition in range(SOURCE_PARTITIONS):
            fill(broker, topic, partition, islice(entries, share))
        variables = (
            f"GRANULO_TOPICS__SOURCES={topic}",
            f"GRANULO_REGISTRY__URL={registry.url}",
            "GRANULO_FIELDS__ID=id",
        )
        return *own, *_rates(site, version, share * SOURCE_PARTITIONS, *variables)


@click.command(context_settings={"show_default": True})
@click.argument("source")
@click.option("--seconds", default=15.0, help=f"A backlog lasts this long at {FASTEST:,} a second.")
@click.option("--repeats", default=3)
@beside_option
def main(source: str, seconds: float, repeats: int, versions: list[Version]) -> None:
    """SOURCE is a table of numbers with a label, which is repeated."""
    plain = event_values(source)
    sizes = [int(seconds * FASTEST * (1 if one is HERE else BESIDE_SHARE)) for one in versions]
    with tempfile.TemporaryDirectory() as folder, local_kafka(Path(folder)) as broker:
        turns = list(zip(versions, sizes, strict=True))
        rounds = [
            [_round(broker, Path(folder), version, plain, events) for version, events in turns]
            for _ in range(repeats)
        ]
    for version, rates in zip(versions, np.median(rounds, axis=0), strict=True):
        print_header(version.name, "Events per CPU-second", "Events a second")
        print_row("JSON on the events topic", *(f"{rate:,.0f}" for rate in rates[:2]))
        print_row("Avro on a source topic", *(f"{rate:,.0f}" for rate in rates[2:]))
        print_row("Ratio", *(f"{ratio:.2f}" for ratio in rates[2:] / rates[:2]))


if __name__ == "__main__":
    main()
