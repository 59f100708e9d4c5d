"""The generators by name."""

from pydantic import ValidationError

from producers.source import Source, SourceError
from producers.synthetic.gaussians import NewClass, RotatingGaussians
from producers.synthetic.generator import Generator

GENERATORS: dict[str, type[Generator]] = {
    "rotating-gaussians": RotatingGaussians,
    "new-class": NewClass,
}


def generate(reference: str) -> Source:
    """`reference` is a name with any parameters: `new-class,seed=3,change_at=1000`."""
    name, *assignments = reference.split(",")
    if name not in GENERATORS:
        raise SourceError(f"there is no synthetic:{name}; choose from {', '.join(GENERATORS)}")
    kind = GENERATORS[name]
    try:
        generator = kind.model_validate(dict(item.partition("=")[::2] for item in assignments))
    except ValidationError as error:
        mistake = error.errors()[0]
        raise SourceError(
            f"synthetic:{name} can't take that {mistake['loc'][0]!r}: {mistake['msg']}. "
            f"Its parameters are {', '.join(kind.model_fields)}"
        ) from None
    return Source(name, generator.rows(), f"generated with {generator}")
