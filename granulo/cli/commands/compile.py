"""`granulo compile`"""

import click


@click.command("compile")
def compile_all() -> None:
    """Compile every kind of model, and the readers of records, so that no later start has to."""
    from granulo.models.catalogue import KINDS
    from granulo.models.ensemble.decision import RecentChances, is_within_share
    from granulo.pipeline.formats.avro import AvroReader
    from granulo.pipeline.formats.schema import Schema
    from granulo.pipeline.settings import ProcessorSettings
    from granulo.pipeline.warm_up import compile_models
    from granulo.pipeline.worker.batches import compile_transport
    from granulo.producers.packed import Packed

    compile_models(ProcessorSettings(model=list(KINDS)))
    compile_transport()
    is_within_share(RecentChances.unused(), 0, 0.5, 0.5, True)  # `serve` calls it by itself
    Packed.of([1]).compact()
    AvroReader(Schema("AVRO", '{"type": "map", "values": "string"}', {}))(b"\0")
