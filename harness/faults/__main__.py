"""`python -m harness.faults`"""

import logging
import tempfile
from pathlib import Path
from typing import Any

import click

from harness.faults.brokers import Brokers
from harness.faults.injection import SAFEGUARDS
from harness.faults.labels import KINDS
from harness.faults.supervisor import BrokenPromiseError
from harness.faults.trial import Trial, run_trial


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="For the input, and the order of the faults.")
@click.option("--faults", default=100)
@click.option("--records", default=1_250_000, help="At least. Four in five are events.")
@click.option("--rate", default=2000.0, help="Records a second.")
@click.option("--brokers", "nodes", default=3, help="With fewer than 3, none is lost alone.")
@click.option("--only", default="", metavar="REGEX", help="Just the faults whose names match.")
@click.option("--own-topics", is_flag=True, help="Send Avro and labels to topics of their own.")
@click.option(
    "--fleet",
    default=0,
    type=click.IntRange(0),
    help="More streams, which get half of the records.",
)
@click.option("--labels", type=click.Choice(list(KINDS)), default="default", help="How they come.")
@click.option("--without", type=click.Choice(list(SAFEGUARDS)), help="The run should then fail.")
@click.option("--logs", type=click.Path(path_type=Path), help="Keep the workers' logs here.")
def main(nodes: int, logs: Path | None, **trial: Any) -> None:
    """Inject faults into two workers, and compare their results with an unbroken run's."""
    logging.disable(logging.ERROR)  # the harness's own clients log each retry
    with tempfile.TemporaryDirectory() as folder, Brokers(Path(folder), nodes) as brokers:
        logs = logs or Path(folder)
        logs.mkdir(parents=True, exist_ok=True)
        try:
            result = run_trial(Trial(**trial), brokers, logs, click.echo)
        except BrokenPromiseError as error:
            raise click.ClickException(str(error)) from error
    expected = ", ".join(f"{count:,} {kind}" for kind, count in result.expected.items())
    click.echo(f"{result.records:,} records: {expected}; {result.repeats:,} identical repeats")
    if result.errors:
        raise click.ClickException(", ".join(f"{n:,} {kind}" for kind, n in result.errors.items()))
    click.echo("No output is missing or differs, and the stored state is identical.")


if __name__ == "__main__":
    main()
