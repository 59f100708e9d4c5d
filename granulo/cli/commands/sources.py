"""`granulo sources`"""

import click

OTHERS = {
    "uci:NAME, uci:ID": "Any other set of the UCI repository that has a CSV file, by download.",
    "kafka:TOPIC": "A topic, up to its end at the start. No group's offsets are touched.\n"
    "start=, end= (an offset or a time), partition=, key=",
    "FILE": "CSV, TSV, Excel, ARFF, svmlight, Parquet, Avro or JSON events. - is standard input.",
}


@click.command()
def sources() -> None:
    """List what can be named as a SOURCE."""
    from granulo.producers.synthetic.catalogue import GENERATORS
    from granulo.producers.uci import BUNDLED

    listing = {
        f"synthetic:{name}": f"{kind.__doc__}\n{str(kind()).replace(' ', ', ')}"
        for name, kind in GENERATORS.items()
    }
    listing |= {", ".join(f"uci:{name}" for name in BUNDLED): "UCI sets that need no download."}
    for name, description in (listing | OTHERS).items():
        click.echo(click.style(name, bold=True))
        click.echo("\n".join(f"    {line}" for line in description.splitlines()))
    click.echo("\nParameters follow the name, as in synthetic:sea,seed=3,noise=0.2")
