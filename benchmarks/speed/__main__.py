import os
import platform
import re
import tempfile
from pathlib import Path

import click

from benchmarks.backlog import event_values
from benchmarks.speed import commands, latency, models_alone, shapes, workers
from benchmarks.tables import files_in
from harness.processes import local_kafka

ON_KAFKA = {
    "peers": workers.beside_peers,
    "streams": workers.with_many_streams,
    "scrape": workers.scraping,
    "latency": latency.measure,
    "produce": commands.producing,
}
PARTS = ["models", "shapes", "start", *ON_KAFKA]


def _hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    named = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    cpu = named[1] if named else platform.processor()
    return f"{cpu}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--only", "parts", multiple=True, default=PARTS, type=click.Choice(PARTS))
@click.option("--repeats", default=3, help="Runs behind each median.")
def main(paths: list[Path], parts: list[str], repeats: int) -> None:
    """PATHS are labelled tables of numbers, or folders of them. The first goes through Kafka."""
    files = files_in(paths)
    print(_hardware())
    if "models" in parts:
        models_alone.measure(files, repeats)
    values = event_values(str(next(iter(files.values()))))
    if "shapes" in parts:
        shapes.measure(values, repeats)
    if "start" in parts:
        commands.starting(repeats)
    for part in [part for part in parts if part in ON_KAFKA]:
        with tempfile.TemporaryDirectory() as folder, local_kafka(Path(folder)) as broker:
            ON_KAFKA[part](broker, Path(folder), values, repeats)


main()
