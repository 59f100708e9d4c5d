"""Other versions of Granulo, to run beside this one."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import click

from harness.processes import ENVIRONMENT


class Version(NamedTuple):
    """Start its programs in a folder that is no checkout, or Python would import that one."""

    name: str
    python: str
    environment: dict[str, str]


HERE = Version("Granulo", sys.executable, ENVIRONMENT)


def _versions(
    _context: click.Context, _option: click.Parameter, path: Path | None
) -> list[Version]:
    if path is None:
        return [HERE]
    if (path / "granulo/__init__.py").exists():
        return [HERE, Version(path.name, sys.executable, os.environ | {"PYTHONPATH": str(path)})]
    if (python := path / "bin/python").exists():
        return [HERE, Version(path.name, str(python), os.environ | {"PYTHONPATH": ""})]
    raise click.BadParameter(f"{path} is neither a checkout nor a virtual environment")


beside_option = click.option(
    "--beside",
    "versions",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    callback=_versions,
    help="A checkout or a virtual environment of another version, to run in turn with this one.",
)
