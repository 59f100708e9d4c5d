"""The UCI data sets that scikit-learn ships, so that they need no download."""

from producers.source import Source, SourceError, TableOptions
from producers.tables import Table, read_table

BUNDLED = {
    "iris": "load_iris",
    "wine": "load_wine",
    "breast-cancer": "load_breast_cancer",
    "digits": "load_digits",
}


def read_uci(name: str, options: TableOptions) -> Source:
    if name not in BUNDLED:
        raise SourceError(f"there is no uci:{name}; choose from {', '.join(BUNDLED)}")
    from sklearn import datasets  # takes a second

    data = getattr(datasets, BUNDLED[name])()
    lines = (
        (number, [*map(repr, values.tolist()), str(data.target_names[label])])
        for number, (values, label) in enumerate(zip(data.data, data.target, strict=True), start=1)
    )
    names = [*map(str, data.feature_names), "class"]
    return read_table(name, Table(names, lines, "bundled UCI set", length=len(data.data)), options)
