"""UCI data sets: four that scikit-learn ships, and the rest by download."""

import http.client
import logging
import os
import re
import shutil
import tempfile
import urllib.request
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import numpy as np
import orjson
import platformdirs

from granulo.producers.blocks import Block
from granulo.producers.files.formats import read_file
from granulo.producers.packed import Packed
from granulo.producers.source import Source, SourceError, TableOptions

log = logging.getLogger(__name__)

BUNDLED = {
    "iris": "load_iris",
    "wine": "load_wine",
    "breast-cancer": "load_breast_cancer",
    "digits": "load_digits",
}
API = "https://archive.ics.uci.edu/api/dataset"
TIMEOUT_SECONDS = 20  # of silence
LISTED_SETS = 8
UNEXPECTED = "uci:{} could not be downloaded: the answer is not as expected"


def read_uci(name: str, options: TableOptions) -> Source:
    if not name.strip():
        raise SourceError("uci: needs a set's name or id, as in uci:iris")
    return _read_bundled(name, options) if name in BUNDLED else _read_downloaded(name, options)


def _read_bundled(name: str, options: TableOptions) -> Source:
    import pyarrow
    from sklearn import datasets  # takes a second

    from granulo.producers.tables.events import Chunk
    from granulo.producers.tables.table import Table, read_table

    data = getattr(datasets, BUNDLED[name])()
    columns = list(map(pyarrow.array, [*data.data.T, data.target_names[data.target].astype(str)]))
    chunk = Chunk(np.arange(len(data.data)) + 1, columns, [])
    names = [*map(str, data.feature_names), "class"]
    table = Table(names, iter([chunk]), "bundled UCI set", length=len(data.data))
    return read_table(name, table, options)


def _read_downloaded(name: str, options: TableOptions) -> Source:
    folder = Path(
        platformdirs.user_cache_dir("granulo"), "uci", f"set-{quote(name.lower(), safe='')}"
    )
    try:
        if not folder.exists():
            _fetch_set(name, folder)
        about = orjson.loads((folder / "about.json").read_bytes())["data"]
    except (OSError, http.client.HTTPException) as error:
        raise SourceError(f"uci:{name} could not be downloaded: {error}") from error
    if not name.isdecimal() and _slug(about.get("name", name)) != _slug(name):
        raise SourceError(f"the copy of uci:{name} is of {about['name']!r}; delete {folder}")
    source = read_file(str(folder / "data.csv"), _with_roles(name, about["variables"], options))
    return replace(source, name=f"uci-{name}", blocks=map(_without_final_dots, source.blocks))


def _fetch_set(name: str, folder: Path) -> None:
    """The folder appears only when both its files are whole."""
    api = os.environ.get("GRANULO_UCI_API", API)
    log.info("Downloading uci:%s into %s", name, folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch, "set")
        partial.mkdir()
        number = name if name.isdecimal() else _id_of(name, api, Path(scratch, "list.json"))
        _download(f"{api}?id={number}", partial / "about.json")
        url = _data_url(name, (partial / "about.json").read_bytes())
        if urlsplit(url)[:2] != urlsplit(api)[:2]:
            raise SourceError(
                f"uci:{name} has its data on another site, {url}; download it yourself"
            )
        _download(url, partial / "data.csv")
        partial.rename(folder)


def _id_of(name: str, api: str, scratch: Path) -> str:
    """Asked for a name, the repository answers with any set whose name contains it."""
    _download(f"{api}s/list", scratch)
    try:
        sets = {int(s["id"]): str(s["name"]) for s in orjson.loads(scratch.read_bytes())["data"]}
    except (ValueError, KeyError, TypeError) as error:
        raise SourceError(UNEXPECTED.format(name)) from error
    alike = [number for number, title in sets.items() if _slug(name) in _slug(title)]
    same = [number for number in alike if _slug(sets[number]) == _slug(name)]
    if len(same) == 1:
        return str(same[0])
    listed = ", ".join(f"uci:{number} ({sets[number]})" for number in (same or alike)[:LISTED_SETS])
    advice = f"choose from {listed}" if listed else "give its name or id as its page does"
    raise SourceError(f"UCI has {len(same) or 'no'} data sets named {name!r}; {advice}")


def _slug(title: str) -> str:
    """Spell it so that `bank-marketing` is Bank Marketing."""
    return re.sub(r"[\W_]+", "-", title.casefold()).strip("-")


def _download(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        shutil.copyfileobj(response, file)
        if response.length:  # urllib says nothing when a body ends early
            raise OSError(f"the connection closed with {response.length:,} bytes to go")


def _data_url(name: str, answer: bytes) -> str:
    try:
        about = orjson.loads(answer)
        if about["status"] != 200:
            raise SourceError(f"UCI has no data set {name!r}; give its name or id as its page does")
        url = about["data"]["variables"] and about["data"]["data_url"]
    except (ValueError, KeyError, TypeError) as error:
        raise SourceError(UNEXPECTED.format(name)) from error
    if not url:
        raise SourceError(
            f"uci:{name} has no CSV file; download it from its page, and name the file"
        )
    return str(url)


def _with_roles(name: str, variables: list[dict[str, Any]], options: TableOptions) -> TableOptions:
    targets = [variable["name"] for variable in variables if variable["role"] == "Target"]
    if len(targets) != 1 and not (options.label or options.no_label):
        found = f"the targets {', '.join(targets)}" if targets else "no target"
        raise SourceError(f"uci:{name} has {found}; choose the class with --label COLUMN")
    others = [v["name"] for v in variables if v["role"] != "Feature"]
    features = [v for v in variables if v["role"] == "Feature"]
    categories = [v["name"] for v in features if v.get("type") == "Categorical"]
    return replace(
        options,
        header=True,
        label=options.label or next(iter(targets), None),
        ignore=(*options.ignore, *others),
        category=(*options.category, *categories),
    )


def _without_final_dots(block: Block) -> Block:
    """Sets such as Adult spell each class with a dot in their test part, and without elsewhere."""
    labels = (label and label.removesuffix(".") for label in block.label.tolist())
    return replace(block, label=Packed.of(labels))
