"""Options that several subcommands share."""

from collections.abc import Callable
from dataclasses import fields
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import click

from producers.source import TableOptions

if TYPE_CHECKING:
    from producers.source import Source

Command = Callable[..., Any]
Flags = dict[str, Any]
Options = TypeVar("Options", bound=Any)


def _group(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


settings_options = _group(
    click.option("--config", metavar="FILE", help="A settings file.  [default: ./granulo.toml]"),
    click.option(
        "--set", "assignments", metavar="NAME=VALUE", multiple=True, help="Any setting, by name."
    ),
)

cluster_options = _group(
    click.option("--broker", metavar="HOST:PORT", help="Kafka.  [default: localhost:9092]"),
    click.option("--prefix", help="Names the topics and the group.  [default: granulo]"),
)

model_options = _group(
    click.option(
        "--model",
        metavar="NAME",
        multiple=True,
        help="egnn or fmm. Repeat it to compare: the first is published.  [default: egnn]",
    ),
    click.option(
        "--preset", type=click.Choice(["default", "paper"]), help="paper: the models as published."
    ),
)

source_options = _group(
    click.argument("source"),
    click.option("--limit", type=click.IntRange(1), metavar="N", help="Stop after N rows."),
    click.option("--shuffle", type=int, metavar="SEED", help="Put the rows in a random order."),
    click.option("--loop", is_flag=True, help="Go on without end, or until --limit."),
    click.option("--label", metavar="COLUMN", help="The class's column, by name or number."),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out."),
    click.option("--category", metavar="COLUMN", multiple=True, help="Its numbers are names."),
    click.option("--header/--no-header", default=None, help="Whether the table has a header."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark."),
)


def take_source(flags: Flags) -> "Source":
    """Open the source that `source_options` describe, and remove them from the flags."""
    from producers.opening import SourceOptions, open_source

    flags["table"] = _take(TableOptions, flags)
    return open_source(flags.pop("source"), _take(SourceOptions, flags))


def _take(kind: type[Options], flags: Flags) -> Options:
    options: Options = kind(**{field.name: flags.pop(field.name) for field in fields(kind)})
    return options
