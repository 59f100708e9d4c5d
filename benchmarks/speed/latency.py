"""From an event's send until its prediction is read, at a steady rate."""

from pathlib import Path
from random import Random

import numpy as np

from benchmarks.speed.contest import SECONDS, Contest, Plan, worker
from benchmarks.speed.workers import PARTITIONS, STREAMS, WARM_UP_EVENTS, interleave
from benchmarks.steady import Route, send_steadily
from benchmarks.tables import print_header, print_row
from granulo.models.arrays import Floats

RATE = 5_000
SETTLING_SECONDS = 5  # left out, while the broker's JIT warms up
EVENTS = round(RATE * (SETTLING_SECONDS + SECONDS))


def percentiles(broker: str, folder: Path, values: list[bytes], streams: int) -> list[Floats]:
    """With the streams in turn, then at random, and then at random at half the rate.

    In turn, they all grow a tree or move their bins at the same moment.
    """
    contest, warm_up = Contest(broker, folder, min(streams, PARTITIONS)), streams * WARM_UP_EVENTS
    interleave(contest, values, streams, warm_up)
    in_turn = [number % streams for number in range(EVENTS)]
    loads = [(in_turn, RATE)]
    if streams > 1:
        at_random = Random(0).choices(in_turn, k=EVENTS)
        loads += [(at_random, RATE), (at_random[: EVENTS // 2], RATE // 2)]
    with contest.started(worker(), warm_up) as run:
        route = Route(broker, contest.source, run.sink, contest.partitions)
        runs = [(send_steadily(route, values, order, rate), rate) for order, rate in loads]
    delays = ((times.read_at - times.due_at)[rate * SETTLING_SECONDS :] for times, rate in runs)
    return [np.percentile(one, [50, 99, 99.9]) for one in delays]


def measure(broker: str, folder: Path, values: list[bytes], plan: Plan) -> None:
    print_header(f"At {RATE:,} events a second", "Median", "99th percentile", "99.9th")
    loads = "in turn", "at random", "at random, at half the rate"
    many = [f"{STREAMS:,} streams, {load}" for load in loads]
    for names, streams in ((["One stream"], 1), (many, STREAMS)):
        runs = [percentiles(broker, folder, values, streams) for _ in range(plan.repeats)]
        for name, figures in zip(names, np.median(runs, axis=0), strict=True):
            print_row(name, *(f"{1000 * seconds:,.0f} ms" for seconds in figures))
