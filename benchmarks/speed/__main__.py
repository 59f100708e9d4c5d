import os
import platform
import re
import tempfile
from pathlib import Path

import click

from benchmarks.backlog import event_values
from benchmarks.speed import beside_river, commands, latency, models_alone, workers
from benchmarks.speed.contest import Plan, seconds_option
from benchmarks.tables import files_in
from harness.processes import local_kafka
from harness.versions import Version, beside_option

ON_KAFKA = {
    "forwarder": workers.beside_forwarder,
    "peers": workers.beside_peers,
    "streams": workers.with_many_streams,
    "scrape": workers.scraping,
    "latency": latency.measure,
    "produce": commands.producing,
}
PARTS = ["models", "river", "start", *ON_KAFKA]


def _hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    named = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    cpu = named[1] if named else platform.processor()
    return f"{cpu}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--only", "parts", multiple=True, default=PARTS, type=click.Choice(PARTS))
@click.option("--repeats", default=3, help="Runs behind each median.")
@beside_option
@seconds_option
def main(
    paths: list[Path], parts: list[str], repeats: int, versions: list[Version], seconds: int
) -> None:
    """PATHS are labelled tables of numbers, or folders of them. The first goes through Kafka."""
    files, plan = files_in(paths), Plan(versions, repeats, seconds)
    print(_hardware())
    if "models" in parts:
        models_alone.measure(files, repeats)
    values = event_values(str(first := next(iter(files.values()))))
    if "river" in parts:
        beside_river.measure(first, repeats)
    if "start" in parts:
        commands.starting(plan)
    for part in [part for part in parts if part in ON_KAFKA]:
        with tempfile.TemporaryDirectory() as folder, local_kafka(Path(folder)) as broker:
            ON_KAFKA[part](broker, Path(folder), values, plan)


main()
