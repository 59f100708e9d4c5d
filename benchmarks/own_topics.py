"""A worker on Avro from a source topic, beside one on its own JSON topic."""

import io
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import click
import fastavro
import orjson
import psutil

from benchmarks.backlog import event_values, fill
from benchmarks.tables import print_header, print_row
from granulo.pipeline.kafka.cluster import admin_client
from harness.installation import Installation
from harness.processes import local_kafka
from harness.stand_ins import StandInRegistry

SOURCE_PARTITIONS = 12


def _as_avro(values: list[bytes], registry: StandInRegistry) -> list[bytes]:
    records = [
        {"id": e["id"], "label": e["label"], **e["features"]} for e in map(orjson.loads, values)
    ]
    kinds: dict[str, object] = dict.fromkeys(records[0], "double")
    kinds |= {"id": "string", "label": ["null", "string"]}
    schema = {
        "type": "record",
        "name": "Event",
        "fields": [{"name": n, "type": k} for n, k in kinds.items()],
    }
    prefix, parsed, framed = (
        registry.add(orjson.dumps(schema).decode()),
        fastavro.parse_schema(schema),
        [],
    )
    for record in records:
        fastavro.schemaless_writer(avro := io.BytesIO(), parsed, record)
        framed.append(prefix + avro.getvalue())
    return framed


def _rates(site: Installation, events: int, *variables: str) -> tuple[float, float]:
    """By the CPU's time and by the clock's, from when it is ready until the last prediction."""
    worker = site.worker("env", *variables).serving()
    process = psutil.Process(worker.process.pid)
    began, before = time.monotonic(), sum(process.cpu_times()[:2])
    while site.size(site.names.predictions) < events:
        worker.check()
        time.sleep(0.2)
    return events / (sum(process.cpu_times()[:2]) - before), events / (time.monotonic() - began)


@click.command(context_settings={"show_default": True})
@click.argument("source")
@click.option("--events", default=1_200_000)
@click.option("--repeats", default=3)
def main(source: str, events: int, repeats: int) -> None:
    """SOURCE is a table of numbers with a label, which is repeated."""
    plain, rounds = event_values(source), []
    with (
        tempfile.TemporaryDirectory() as folder,
        local_kafka(Path(folder)) as broker,
        StandInRegistry() as registry,
    ):
        framed = _as_avro(plain, registry)
        variables = (
            "GRANULO_TOPICS__SOURCES=payments",
            f"GRANULO_REGISTRY__URL={registry.url}",
            "GRANULO_FIELDS__ID=id",
        )
        for number in range(repeats):
            with ExitStack() as stack:
                site = Installation(broker, Path(folder), 1, stack)
                fill(
                    broker, site.names.events, 0, ((b"s", v) for v in islice(cycle(plain), events))
                )
                own = _rates(site, events)
            if number == 0:
                with admin_client(site.settings) as admin:
                    admin.create_topics(
                        {"payments": {"num_partitions": SOURCE_PARTITIONS}}, wait_for_metadata=True
                    )
                values = (
                    (b"card-%d" % (n % 9973), v)
                    for n, v in enumerate(islice(cycle(framed), events))
                )
                for partition in range(SOURCE_PARTITIONS):
                    fill(broker, "payments", partition, islice(values, events // SOURCE_PARTITIONS))
            with ExitStack() as stack:
                rounds.append(
                    (
                        *own,
                        *_rates(Installation(broker, Path(folder), 1, stack), events, *variables),
                    )
                )
    json_cpu, json_clock, avro_cpu, avro_clock = map(median, zip(*rounds, strict=True))
    print_header("Input", "Events per CPU-second", "Events a second")
    print_row("JSON on the events topic", f"{json_cpu:,.0f}", f"{json_clock:,.0f}")
    print_row("Avro on a source topic", f"{avro_cpu:,.0f}", f"{avro_clock:,.0f}")
    print_row("Ratio", f"{avro_cpu / json_cpu:.2f}", f"{avro_clock / json_clock:.2f}")


if __name__ == "__main__":
    main()
