"""`granulo forget`"""

from collections.abc import Iterator
from typing import Any

import click

from granulo.backtesting.headline import counted
from granulo.cli.options import cluster_options
from granulo.cli.terminal import printable
from granulo.pipeline.errors import quoted


@click.command()
@click.argument("feature")
@click.argument("value")
@click.option("--yes", is_flag=True, help="Don't ask.")
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="For the workers to say what they erased.",
)
@cluster_options
def forget(feature: str, value: str, yes: bool, wait: float, **flags: Any) -> None:
    """Erase one entity, such as a customer, from every stream: its history, events and name.

    VALUE is a category, a number, a whole text, or one tag of a list. A stream whose key is that
    entity is removed, with its earlier versions. The command joins the events topic, so the workers
    apply it after the events already there. Nothing can undo it.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.forgetting import forget_and_wait
    from granulo.pipeline.storage.changelog import stored_streams
    from granulo.pipeline.storage.forgotten import Entity

    settings = load_settings(flags)
    try:
        entity = Entity.of(feature, value, settings.limits.text_length)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="VALUE") from None
    settings.check_events_writable("A command is a record on the events topic")
    known = (s for s in stored_streams(settings) if feature in s.fields.rows or entity.is_all_of(s))
    if (stream := next(known, None)) is None:
        _say(
            f"No stored stream has a feature {quoted(feature)}, or is named {quoted(value)}. "
            "Check the spelling."
        )
    elif feature in stream.fields.left_out:
        _say(f"{quoted(feature)} is left out as an id or a time, so its events can't be found.")
    elif feature in stream.text_features:
        _say(
            f"Earlier versions that knew this text will lose all the words of {quoted(feature)}, "
            "since they can't tell which were its own."
        )
    subject = f"{quoted(feature)} {quoted(value)}"
    if not yes:
        question = f"Erase {subject} for good, and any stream of its own?"
        click.confirm(printable(question), abort=True, err=True)
    partitions, confirmations = forget_and_wait(settings, entity, wait)
    for sentence in _outcome(subject, partitions, confirmations):
        _say(sentence)
    if not (stream or any(one["found"] for one in confirmations)):
        raise click.exceptions.Exit(1)  # or a script would take a misspelt feature for done


def _outcome(subject: str, partitions: int, confirmations: list[dict[str, Any]]) -> Iterator[str]:
    def total(what: str) -> int:
        return sum(one[what] for one in confirmations)

    if total("found"):
        nouns = {"events": "event", "histories": "history"}
        parts = [counted(total(what), noun) for what, noun in nouns.items() if total(what)]
        if streams := total("removed_streams"):
            parts.append(f"{counted(streams, 'stream')} of its own")
        yield f"Erased {subject}: {', '.join(parts) or 'what the models kept of it'}."
    elif len(confirmations) == partitions:
        yield f"Found nothing of {subject} in the running streams. It must match a whole value."
    if total("vocabularies"):
        yield (
            f"In {counted(total('vocabularies'), 'stream')}, all the feature's words are learned "
            "afresh, as no event that was still kept told which of them this value had."
        )
    if silent := partitions - len(confirmations):
        yield (
            f"{silent} of {counted(partitions, 'partition')} gave no answer in time. A worker will "
            "apply the command when it gets there, and confirm it: see `granulo tail alerts`."
        )


def _say(sentence: str) -> None:
    click.echo(printable(sentence), err=True)
