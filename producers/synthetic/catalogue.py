"""The generators by name."""

from granulo.producers.parameters import parse_reference
from granulo.producers.source import Source, SourceError
from granulo.producers.synthetic.concepts import Abrupt, Gradual, Recurring, Sea
from granulo.producers.synthetic.gaussians import NewClass, RotatingGaussians
from granulo.producers.synthetic.generator import Generator
from granulo.producers.synthetic.moving import MovingRbf, RotatingHyperplane
from granulo.producers.synthetic.payments import Payments

GENERATORS: dict[str, type[Generator]] = {
    "payments": Payments,
    "rotating-gaussians": RotatingGaussians,
    "new-class": NewClass,
    "sea": Sea,
    "rotating-hyperplane": RotatingHyperplane,
    "moving-rbf": MovingRbf,
    "abrupt": Abrupt,
    "gradual": Gradual,
    "recurring": Recurring,
}


def generate(reference: str) -> Source:
    """`reference` is a name with any parameters: `new-class,seed=3,change_at=1000`."""
    name, generator = parse_reference("synthetic", reference, _kind_of)
    return Source(
        name, generator.blocks(), f"generated with {generator}", changes=generator.changes
    )


def _kind_of(name: str) -> type[Generator]:
    if name not in GENERATORS:
        raise SourceError(f"there is no synthetic:{name}; choose from {', '.join(GENERATORS)}")
    return GENERATORS[name]
