"""How a worker fares when the waits of a million events end at the same moment."""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import click
import orjson

from benchmarks.backlog import fill
from benchmarks.waiting import BULK_RECORDS, FEATURES
from harness.installation import Installation
from harness.processes import local_kafka, wait_for

START, DAY = 1_800_000_000, 86_400
STALL_SECONDS = 10  # a twelfth of the default


def _day(day: int, events: int) -> Iterator[tuple[bytes, bytes]]:
    """All have the same time, as in a table of dates. One in a hundred gets a label."""
    chance = random.Random(day)
    for number in range(events):
        is_fraud, event_id = number % 100 == 0, f"{day}-{number}"
        features = {f"f{i}": round(chance.gauss(is_fraud, 2), 4) for i in range(FEATURES)}
        yield b"s", orjson.dumps({"id": event_id, "ts": START + day * DAY, "features": features})
        if is_fraud:
            yield b"s", orjson.dumps({"id": event_id, "label": "fraud"})


@click.command(context_settings={"show_default": True})
@click.option("--waiting", default=1_000_000)
def main(waiting: int) -> None:
    settings = {
        "BUDGETS__WAITING_EVENTS": 2 * waiting,
        "BUDGETS__WAITING_BYTES": 2**31,
        "LABELS__WAIT": "30d",
        "LABELS__DEFAULT": "ok",
        "STALL_SECONDS": STALL_SECONDS,
    }
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        site = Installation(stack.enter_context(local_kafka(Path(folder))), Path(folder), 1, stack)
        worker = site.worker("env", *(f"GRANULO_{name}={v}" for name, v in settings.items()))
        records = _day(0, waiting)
        while some := list(islice(records, BULK_RECORDS)):
            fill(site.broker, site.names.events, 0, some)
        wait_for(lambda: worker.total("granulo_waiting_events") == waiting, "the events", 600)

        fill(site.broker, site.names.events, 0, list(_day(31, waiting // 100)))
        learned, began = 0.0, time.monotonic()
        longest, moved_at = 0.0, began
        while learned < waiting:
            if (now := worker.total("granulo_labels_total")) > learned:
                longest = max(longest, time.monotonic() - moved_at)
                learned, moved_at = now, time.monotonic()
            time.sleep(0.05)
        peak = worker.memory("VmHWM") / 1e6
        click.echo(
            f"{learned:,.0f} waits ended in {moved_at - began:.0f} s. The longest time with no "
            f"progress was {longest:.1f} s, and memory peaked at {peak:.0f} MB."
        )


if __name__ == "__main__":
    main()
