"""`granulo streams`"""

from typing import TYPE_CHECKING, Any

import click

from granulo.cli.options import cluster_options
from granulo.cli.terminal import decimal, percent, print_json, print_table

if TYPE_CHECKING:
    from granulo.pipeline.stream import Stream


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@cluster_options
def streams(as_json: bool, **flags: Any) -> None:
    """List the stored streams, worst first, with their models' scores and size.

    They are ranked by the published model's recent AUC, or else by its balanced accuracy.
    """
    from granulo.cli.settings import load_settings
    from granulo.pipeline.outputs.metrics.standing import standing_of, worst_first
    from granulo.pipeline.storage.changelog import stored_streams

    found = [(standing_of(s), _describe(s)) for s in stored_streams(load_settings(flags))]
    found.sort(key=lambda pair: (pair[1]["stream"], pair[1]["partition"]))
    listing = [stream | {"recent": standing.scores()} for standing, stream in worst_first(found)]
    if as_json:
        print_json(listing)
        return
    rows = [_row(stream, name) for stream in listing for name in stream["models"]]
    figures = ["partition", "events", "accuracy", "last 1,000", "baseline", "balanced", "AUC"]
    print_table(["stream", "model (* published)"], [*figures, "granules", "kB"], rows)


def _row(stream: dict[str, Any], name: str) -> list[str]:
    model, recent = stream["models"][name], stream["recent"]
    accuracies = recent["baseline_accuracy"], recent["balanced_accuracy"]
    standing = *map(percent, accuracies), decimal(recent["auc"])
    return [
        stream["stream"] + " (paused)" * stream["paused"],
        f"{name} *" if model["published"] else name,
        str(stream["partition"]),
        f"{stream['events']:,}",
        percent(model["accuracy"]),
        percent(model["recent_accuracy"]),
        *(figure if model["published"] else "" for figure in standing),
        f"{model['granules']:,}",
        f"{model['bytes'] / 1000:,.0f}",
    ]


def _describe(stream: "Stream") -> dict[str, Any]:
    from granulo.operations.entities import chosen

    scores, classes, models = stream.models.scores, list(stream.classes), {}
    for row, model in enumerate(stream.models):
        scored, correct, _ = scores.tally(row)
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
    return {
        "stream": stream.name,
        "partition": stream.partition,
        "events": stream.events,
        "waiting": stream.waiting,
        "paused": stream.is_paused,
        **chosen([stream]),
        "models": models,
    }
