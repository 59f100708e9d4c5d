"""`granulo rules`"""

from pathlib import Path
from typing import Any

import click

from granulo.cli.options import COUNT, cluster_options, stream_argument
from granulo.cli.terminal import print_json, printable
from granulo.pipeline.errors import PipelineError


@click.command()
@stream_argument
@click.option("--model", "name", metavar="NAME", help="[default: the published one]")
@click.option("--top", type=COUNT, metavar="N", help="Only the N strongest.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@cluster_options
def rules(
    stream: str,
    partition: int | None,
    name: str | None,
    top: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Print a stream's model as IF-THEN rules, strongest first.

    STREAM may also be a file from `backtest --save` or `export`.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.rules import as_sentence, rules_of
    from granulo.operations.stored import stored_stream
    from granulo.pipeline.settings import ProcessorSettings
    from granulo.pipeline.storage.model_files import is_model_file, read_model_file

    if is_model_file(Path(stream)):
        _, found = read_model_file(Path(stream), stream, ProcessorSettings())
    else:
        found = stored_stream(load_settings(flags), stream, partition)
    models = {model.name: model for model in found.models}
    model = models.get(name or next(iter(models)))
    if model is None:
        raise PipelineError(f"It has no model {name}, only {', '.join(models)}.")
    chosen = rules_of(found, model, top)
    if as_json:
        print_json(chosen)
    else:
        for rule in chosen:
            click.echo(printable(f"{rule['granule']}: {as_sentence(rule)}"))
