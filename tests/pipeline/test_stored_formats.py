"""State that a release stored must open in every later one, and go on as it would have.

When the format's version rises, run this module to add a sample of the new one. Never rewrite one.
"""

import base64
import gzip
from pathlib import Path

import orjson
import pytest

from granulo.models.catalogue import KINDS
from granulo.pipeline.processor import Processor
from granulo.pipeline.records import Record
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import CheckpointWriter, load_checkpoint
from granulo.pipeline.storage.envelope import FORMAT_VERSION
from tests.pipeline.test_processor import untidy_records
from tests.support.processing import Driver, as_bytes


def sample_path(version):
    return Path(__file__).with_name("stored") / f"version-{version}.json.gz"


def carry_on(table, records):
    """Every model's guesses, and all the outputs, for the records after the checkpoint."""
    checkpoint = load_checkpoint({key: base64.b64decode(value) for key, value in table.items()})
    processor = Processor(ProcessorSettings(), offset=checkpoint.offset)
    processor.restore(checkpoint.parts)
    numbered = enumerate(records, start=checkpoint.offset)
    outputs = processor.process(Record(offset, b"s", value.encode()) for offset, value in numbered)
    return {
        "predictions": [orjson.loads(value) for _, value in outputs.predictions],
        "guesses": [row for trace in outputs.traces for row in trace.guesses.T.tolist()],
        "totals": processor.streams["s"].models.totals(),
    }


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_sample_loads_and_predicts_as_before(version):
    sample = orjson.loads(gzip.decompress(sample_path(version).read_bytes()))
    assert len(sample["expected"]["predictions"]) > 50
    assert carry_on(sample["table"], sample["records"]) == sample["expected"]


def write_sample():
    records = [as_bytes(record) for _, record in untidy_records(520)]
    models = {kind: {"budget": 20} for kind in KINDS}
    # One fit, before the checkpoint: another would depend on scikit-learn's version.
    models["ecfmm"] |= {"first_fit": 100, "refit_every": 10_000, "trees": 5}
    driver = Driver(model=list(KINDS), models=models).send(*records[:400])
    rounds = CheckpointWriter(0, "sample", {}, None).plan(driver.snapshot(), 400, "topic")
    table = {
        key: base64.b64encode(value).decode() for writes in rounds for key, value in writes.items()
    }
    later = [record.decode() for record in records[400:]]
    sample = {"table": table, "records": later, "expected": carry_on(table, later)}
    with sample_path(FORMAT_VERSION).open("xb") as file:
        file.write(gzip.compress(orjson.dumps(sample), mtime=0))


if __name__ == "__main__":
    write_sample()
