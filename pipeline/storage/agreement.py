"""What a checkpoint tells a replica, so that it can compute what the worker does, and check that.

The basis is all that results depend on besides the records. The digest is the sum of a hash of each
prediction and dead letter so far, which is the same however the records were batched.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
from isal.isal_zlib import crc32

from granulo.models.arrays import Bytes, Ints
from granulo.models.runtime.buffers import copy_bytes
from granulo.models.runtime.kernel import brief_entry
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Table
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import Sealed
from granulo.pipeline.storage.envelope import unseal
from granulo.pipeline.storage.snapshots import MAIN, Snapshot

DIGESTS = 2**32
MIXER = 0x2545F4914F6CDD1D


class Basis(Sealed):
    settings: bytes  # as JSON, without those that name files
    schemas: int  # as in `Readers.fingerprint`
    warm_starts: dict[str, int]  # their checksums, by stream

    @classmethod
    def of(
        cls, settings: ProcessorSettings, readers: Readers, saved: Mapping[str, Snapshot]
    ) -> Self:
        chosen = settings.json_without({"schema_file", "label_schema_file", "warm_start"})
        return cls(chosen, readers.fingerprint, {n: checksum_of(saved[n]) for n in sorted(saved)})


def checksum_of(saved: Snapshot) -> int:
    checksum = crc32(unseal(saved[MAIN]))
    for name in sorted(saved.keys() - {MAIN}):
        checksum = crc32(saved[name], checksum)
    return checksum


def hashes_of(outputs: Outputs) -> Ints:
    """Returns a row for each prediction and dead letter: its record's offset, and its hash."""
    predictions, letters = outputs.predictions, outputs.dead_letters
    hashes = np.empty((len(predictions) + len(letters), 2), np.int64)
    _hash(predictions.data, predictions.table, np.empty(1, np.int64), hashes)
    for row, letter in enumerate(letters, len(predictions)):
        hashes[row] = letter.offset, 1 + letter.offset % DIGESTS  # its text may name a registry
    return hashes


def added_to(digest: int, hashes: Ints) -> int:
    return (digest + int(hashes[:, 1].sum())) % DIGESTS


@brief_entry
def _hash(data: Bytes, table: Table, word: Ints, hashes: Ints) -> None:
    for position, row in enumerate(table):
        mixed, last = row.offset, row.value + row.value_size - 8
        for at in range(row.value, last + 8, 8):
            start = min(at, last)  # the last word overlaps the one before
            copy_bytes(word, 0, data, start, start + 8)
            mixed = (mixed ^ word[0]) * MIXER
            mixed ^= mixed >> 32
        hashes[position, 0], hashes[position, 1] = row.offset, mixed & (DIGESTS - 1)
