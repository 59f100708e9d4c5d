"""`granulo forget`"""

from typing import Any

import click

from granulo.cli.options import cluster_options
from granulo.cli.terminal import printable
from granulo.pipeline.errors import quoted


@click.command()
@click.argument("feature")
@click.argument("value")
@click.option("--yes", is_flag=True, help="Don't ask.")
@cluster_options
def forget(feature: str, value: str, yes: bool, **flags: Any) -> None:
    """Erase one entity, such as a customer, from every stream: its history, events and name.

    A stream whose key is that entity is removed, with its earlier versions. The command joins the
    events topic, so the workers apply it after the events already there. Nothing can undo it.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.commands import send_forget
    from granulo.pipeline.erasing import code_of_value
    from granulo.pipeline.storage.changelog import stored_streams
    from granulo.pipeline.storage.forgotten import Entity

    try:
        entity = Entity(feature, code_of_value(value))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="VALUE") from None
    settings = load_settings(flags)
    settings.check_events_writable("A command is a record on the events topic")
    streams = stored_streams(settings)
    if not any(feature in one.fields.rows or entity.is_all_of(one) for one in streams):
        problem = f"No stored stream has a feature {quoted(feature)}, or is named {quoted(value)}"
        click.echo(printable(f"{problem}. Check the spelling."), err=True)
    if not yes:
        question = f"Erase {quoted(feature)} {quoted(value)} for good, and any stream of its own?"
        click.confirm(printable(question), abort=True, err=True)
    partitions = send_forget(settings, entity)
    click.echo(
        f"Sent to {partitions} partition(s). Each will confirm it with a forget record on the "
        "alerts topic.",
        err=True,
    )
