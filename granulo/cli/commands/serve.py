"""`granulo serve`"""

from pathlib import Path
from typing import Any

import click

from granulo.cli.options import cluster_options


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--port", type=int, help="The port to listen on.  [default: 8180]")
@click.option("--host", help="Any but loopback needs a token.  [default: 127.0.0.1]")
@cluster_options
def serve(file: Path | None, port: int | None, host: str | None, **flags: Any) -> None:
    """Answer POST /predict, from a saved FILE or else as a replica of the workers."""
    from granulo.cli.settings import load_settings
    from granulo.serving import server

    given = {"port": port, "host": host}
    own = [f"serve.{name}={value}" for name, value in given.items() if value is not None]
    server.serve(load_settings(flags | {"assignments": [*flags["assignments"], *own]}), file)
