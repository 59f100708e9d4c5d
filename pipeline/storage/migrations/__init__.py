"""Bringing a snapshot from any released format up to the present one, a version at a time.

A migration is frozen: it spells out both formats, and imports nothing that a later release may
change. Its result is checked on loading, like any other snapshot.
"""

from collections.abc import Mapping

from granulo.pipeline.storage.envelope import FORMAT_VERSION, reading_contents, version_of
from granulo.pipeline.storage.migrations.from_1 import from_1
from granulo.pipeline.storage.migrations.from_2 import from_2

MIGRATIONS = {1: from_1, 2: from_2}


def migrate(snapshot: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """One in the present format is returned as it is."""
    with reading_contents():
        for version in range(version_of(snapshot["main"]), FORMAT_VERSION):
            snapshot = MIGRATIONS[version](snapshot)
    return snapshot
