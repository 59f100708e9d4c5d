"""`granulo compile`"""

import click


@click.command("compile")
def compile_all() -> None:
    """Compile every kind of model, and Avro's checks, so that no later start has to."""
    from granulo.models.catalogue import KINDS
    from granulo.pipeline.formats.avro import avro_reader
    from granulo.pipeline.formats.schema import Schema
    from granulo.pipeline.settings import ProcessorSettings
    from granulo.pipeline.warm_up import compile_models

    compile_models(ProcessorSettings(model=list(KINDS)))
    avro_reader(Schema("AVRO", '{"type": "map", "values": "string"}', {}))(b"\0")
