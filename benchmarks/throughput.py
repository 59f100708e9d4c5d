"""Events per CPU-second of one worker on real Kafka, beside a Faust agent that only forwards."""

import tempfile
from pathlib import Path

import click

from benchmarks.backlog import event_values, fill, looped
from benchmarks.contest import Contest, peer, worker
from benchmarks.processes import local_kafka
from pipeline.worker.settings import WorkerSettings

WORKER_SECONDS = 11 * WorkerSettings().checkpoint_seconds  # so ten checkpoints at least
PEER_SECONDS = 20


@click.command()
@click.argument("source")
@click.option("--backlog", default=9_000_000, help="Events to loop SOURCE to.")
def main(source: str, backlog: int) -> None:
    with tempfile.TemporaryDirectory() as folder, local_kafka(Path(folder)) as broker:
        contest = Contest(broker, Path(folder))
        fill(broker, contest.source, 0, looped(event_values(source), [b"bench"], backlog))
        ours = contest.time(worker("--model", "egnn"), WORKER_SECONDS)
        theirs = contest.time(peer("stock_faust"), PEER_SECONDS)
    for name, timing in {"Granulo, egnn": ours, "Stock Faust, forwarding": theirs}.items():
        print(f"{name}: {timing.per_cpu_second:,.0f} per CPU-second, over {timing.seconds:.0f} s")
    print(f"Ratio: {ours.per_cpu_second / theirs.per_cpu_second:.1f}")


if __name__ == "__main__":
    main()
