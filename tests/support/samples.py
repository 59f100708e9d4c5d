"""State as earlier releases stored it."""

import base64
import gzip
from types import SimpleNamespace

import orjson

from tests.support.tools import ROOT

SAMPLES = ["1", "2", "2-waits"]  # each name starts with its format
STORED = ROOT / "tests/pipeline/storage/stored"


def unzipped(name):
    return gzip.decompress((STORED / f"version-{name}.gz").read_bytes())


def read_sample(name):
    sample = orjson.loads(unzipped(f"{name}.json"))
    table, history = (
        {key: base64.b64decode(value) for key, value in sample.get(topic, {}).items()}
        for topic in ("table", "history")
    )
    facts = orjson.loads((STORED / f"version-{name}.facts.json").read_bytes())
    return SimpleNamespace(
        version=int(name[0]),
        table=table,
        history=history,
        settings=facts.pop("settings", {}),
        streams=facts.pop("streams", {}),
        versions=facts.pop("versions", {}),
        journal=facts.pop("journal", []),
        kept=facts.pop("kept"),
        facts=facts,
        records=[record.encode() for record in sample["records"]],
        expected=sample["expected"],
        busy=sample.get("busy"),
        file=unzipped(f"{name}.granulo"),
    )
