"""`granulo compile`"""

import click


@click.command("compile")
def compile_all() -> None:
    """Compile every kind of model now, so that no later start has to."""
    from granulo.models.catalogue import KINDS
    from granulo.pipeline.settings import ProcessorSettings
    from granulo.pipeline.warm_up import compile_models

    compile_models(ProcessorSettings(model=list(KINDS)))
