"""Options that several subcommands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any, get_args

import click

from granulo.producers.source import DateOrder, DecimalMark, Quotes

Command = Callable[..., Any]
Flags = dict[str, Any]

COUNT = click.IntRange(1, 10**15)
SHARE = click.FloatRange(0, 1)
POSITIVE = click.FloatRange(0, min_open=True)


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
    settings_options,
)

model_options = _group(
    click.option(
        "--model",
        metavar="NAME",
        multiple=True,
        help="ensemble (the default), egnn, fmm, efmm, knefmm, cfmm or ecfmm. "
        "Repeat it to compare: the first is published.",
    ),
    click.option(
        "--preset", type=click.Choice(["default", "paper"]), help="paper: the models as published."
    ),
)

stream_argument = _group(
    click.argument("stream"),
    click.option("--partition", type=int, help="For a key that has reached more than one."),
)

source_options = _group(
    click.argument("source"),
    click.option("--limit", type=COUNT, metavar="N", help="Stop after N rows."),
    click.option("--shuffle", type=int, metavar="SEED", help="Put the rows in a random order."),
    click.option("--loop", is_flag=True, help="Go on without end, or until --limit."),
    click.option("--label", metavar="COLUMN", help="The class's column, by name or number."),
    click.option("--labels", "label_file", metavar="FILE", help="Labels in a table of their own."),
    click.option("--no-label", is_flag=True, help="It has none: look for outliers and drift."),
    click.option("--time", metavar="COLUMN", help="The events' time, or DATE+TIME."),
    click.option(
        "--date-order",
        type=click.Choice(get_args(DateOrder)),
        help="Which comes first in 01/02/03, if no row shows it.",
    ),
    click.option("--incumbent", metavar="COLUMN", help="What your present model said."),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out."),
    click.option("--category", metavar="COLUMN", multiple=True, help="Its numbers are names."),
    click.option("--header/--no-header", default=None, help="Whether the table has a header."),
    click.option("--decimal", type=click.Choice(get_args(DecimalMark)), help="The decimal mark."),
    click.option(
        "--quotes",
        type=click.Choice(get_args(Quotes)),
        help="How a quote is written within a quoted cell.",
    ),
    click.option("--hide-labels", type=SHARE, default=0, metavar="SHARE", help="Drop labels."),
    click.option("--only-labels", metavar="CLASS", multiple=True, help="Drop the other classes'."),
    click.option(
        "--delay-labels",
        metavar="DELAY",
        help="Send labels late, by events or by time: 1000, 7d, 100..1000 or 1h..30d.",
    ),
    click.option("--label-noise", type=SHARE, default=0, metavar="SHARE", help="Falsify labels."),
    click.option(
        "--plant-outliers", type=SHARE, default=0, metavar="SHARE", help="Move events far out."
    ),
    click.option(
        "--inject",
        metavar="N:DRIFT",
        multiple=True,
        help="From event N: shift:FEATURE=BY, scale:FEATURE=BY, swap:CLASS,CLASS, "
        "new-class:CLASS or no-labels.",
    ),
    click.option("--seed", type=int, default=0, help="For these disturbances."),
)
