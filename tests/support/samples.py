"""State as earlier releases stored it."""

import base64
import gzip
from types import SimpleNamespace

import orjson

from tests.support.tools import ROOT

RELEASED_VERSIONS = [1]
STORED = ROOT / "tests/pipeline/storage/stored"


def read_sample(version):
    sample = orjson.loads(gzip.decompress((STORED / f"version-{version}.json.gz").read_bytes()))
    return SimpleNamespace(
        table={key: base64.b64decode(value) for key, value in sample["table"].items()},
        records=[record.encode() for record in sample["records"]],
        expected=sample["expected"],
        facts=orjson.loads((STORED / f"version-{version}.facts.json").read_bytes()),
    )
