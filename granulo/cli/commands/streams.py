"""`granulo streams`"""

from typing import TYPE_CHECKING, Any

import click

from granulo.cli.options import cluster_options
from granulo.cli.terminal import percent, print_json, print_table

if TYPE_CHECKING:
    from granulo.pipeline.stream import Stream


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@cluster_options
def streams(as_json: bool, **flags: Any) -> None:
    """List the stored streams, with their models' accuracy and size."""
    from granulo.cli.settings import load_settings
    from granulo.operations.stored import stored_streams

    listing = [_describe(stream) for stream in stored_streams(load_settings(flags))]
    listing.sort(key=lambda stream: (stream["stream"], stream["partition"]))
    if as_json:
        print_json(listing)
        return
    rows = [_row(stream, name) for stream in listing for name in stream["models"]]
    figures = ["partition", "events", "accuracy", "last 1,000", "granules", "kB"]
    print_table(["stream", "model (* published)"], figures, rows)


def _row(stream: dict[str, Any], name: str) -> list[str]:
    model = stream["models"][name]
    return [
        stream["stream"],
        f"{name} *" if model["published"] else name,
        str(stream["partition"]),
        f"{stream['events']:,}",
        percent(model["accuracy"]),
        percent(model["recent_accuracy"]),
        f"{model['granules']:,}",
        f"{model['bytes'] / 1000:,.0f}",
    ]


def _describe(stream: "Stream") -> dict[str, Any]:
    scores, classes, models = stream.models.scores, list(stream.classes), {}
    for row, model in enumerate(stream.models):
        scored, correct = scores.totals[row].tolist()
        models[model.name] = {
            "kind": model.kind,
            "published": row == 0,
            "scored": scored,
            "accuracy": correct / scored if scored else None,
            "recent_accuracy": scores.recent_confusion(row, classes).accuracy(),
            "granules": int(model.learner.counts().held),
            "bytes": sum(array.nbytes for array in model.learner.state().values()),
            "settings": model.settings.model_dump(),
        }
    counts = {"events": stream.events, "waiting": stream.join.waiting.count}
    return {"stream": stream.name, "partition": stream.partition} | counts | {"models": models}
