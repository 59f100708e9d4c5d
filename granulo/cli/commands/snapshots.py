"""`granulo snapshots`"""

from typing import Any

import click

from granulo.cli.options import cluster_options, stream_argument
from granulo.cli.terminal import decimal, percent, print_json, print_table


@click.command()
@stream_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@cluster_options
def snapshots(stream: str, partition: int | None, as_json: bool, **flags: Any) -> None:
    """List the versions that a stream can be rolled back to, with their scores."""
    from granulo.cli.settings import load_settings
    from granulo.operations.commands import as_time, time_of
    from granulo.pipeline.storage.changelog import find_stream

    listing: list[dict[str, Any]] = [
        {"version": version.number, "time": time_of(version), "before": version.before}
        | {"last_record": as_time(version.time), "reached": f"v{version.reached}"}
        | {"events": version.events, **version.standing.scores(), "bytes": version.size}
        for version in find_stream(load_settings(flags), stream, partition).versions
    ]
    if as_json:
        print_json(listing)
    elif listing:
        figures = ["events", "accuracy", "baseline", "balanced", "AUC", "kB"]
        names = ["version", "reached", "time", "its last record", "replaced by"]
        print_table(names, figures, map(_row, listing))
    else:
        click.echo("It has no earlier version yet.", err=True)


def _row(version: dict[str, Any]) -> list[str]:
    return [
        str(version["version"]),
        version["reached"],
        version["time"],
        version["last_record"],
        version["before"] or "",
        f"{version['events']:,}",
        *(percent(version[f"{kind}accuracy"]) for kind in ("", "baseline_", "balanced_")),
        decimal(version["auc"]),
        f"{version['bytes'] / 1000:,.0f}",
    ]
