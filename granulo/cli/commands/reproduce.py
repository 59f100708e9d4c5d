"""`granulo reproduce`"""

from pathlib import Path

import click


@click.command()
@click.option("--quick", is_flag=True, help="Few seeds and rows: a trial, not a measurement.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="More data sets for E-CFMM: a table a file.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="reproduced",
    show_default=True,
    metavar="FOLDER",
    help="Where report.md and the figures go.",
)
def reproduce(quick: bool, data: Path | None, out: Path) -> None:
    """Run the experiments of the eGNN and E-CFMM papers.

    It prints the tables, and writes them with the figures. Nothing is downloaded.
    """
    from granulo.reproduce.running import FULL, QUICK, run

    click.echo(run(QUICK if quick else FULL, data, out))
