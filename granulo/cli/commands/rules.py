"""`granulo rules`"""

import os
from pathlib import Path
from typing import Any

import click

from granulo.cli.options import COUNT, cluster_options, stream_argument
from granulo.cli.terminal import print_json, printable
from granulo.pipeline.errors import PipelineError, listed, quoted


@click.command()
@stream_argument
@click.option("--model", "name", metavar="NAME", help="[default: the published one]")
@click.option("--top", type=COUNT, metavar="N", help="Only the N strongest.")
@click.option("--class", "label", metavar="CLASS", help="Only those for this class.")
@click.option("--granules", is_flag=True, help="Each granule as it is, with its id.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@cluster_options
def rules(
    stream: str,
    partition: int | None,
    name: str | None,
    top: int | None,
    label: str | None,
    granules: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Print a stream's model as IF-THEN rules, strongest first.

    STREAM may also be a file from `backtest --save` or `export`. Where a file has a stream's name,
    --partition chooses the stream.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.rules import granules_of, rules_of
    from granulo.operations.sentences import as_sentence
    from granulo.pipeline.inputs.meanings import as_name
    from granulo.pipeline.settings import ProcessorSettings
    from granulo.pipeline.storage.changelog import stored_stream
    from granulo.pipeline.storage.model_files import read_model_file

    if partition is None and os.path.isfile(stream):  # noqa: PTH113, as a name may be too long
        _, found = read_model_file(Path(stream), stream, ProcessorSettings())
    else:
        found = stored_stream(load_settings(flags), stream, partition)
    models = {model.name: model for model in found.models}
    model = models.get(name or next(iter(models)))
    if model is None:
        raise PipelineError(f"It has no model {name}, only {', '.join(models)}.")
    wanted = None if label is None else as_name(label, found.classes)
    if wanted is not None and wanted not in found.classes:
        known = listed(found.classes)
        others = f"Its classes are {known}." if known else "It has had no label."
        raise PipelineError(f"It has no class {quoted(label)}. {others}")
    every = (granules_of if granules else rules_of)(found, model)
    chosen = [rule for rule in every if wanted in (None, rule["class"])][:top]
    if model.forecaster and (texts := ", ".join(map(quoted, found.text_features))):
        click.echo(f"Rules leave out the words of {texts}, which reasons can name.", err=True)
    if as_json:
        print_json(chosen)
    else:
        for rule in chosen:
            number = f"{rule['granule']}: " if rule["precision"] is None else ""
            click.echo(printable(number + as_sentence(rule)))
