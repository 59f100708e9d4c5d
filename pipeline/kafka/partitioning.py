"""Which partition a key goes to, as Kafka's clients choose it."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from kafka.partitioner import Partitioner, murmur2


@lru_cache(maxsize=1024)  # it is pure Python, and costs a good part of a send
def _java_hash(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


HASHES: dict[str, Callable[[bytes], int]] = {"murmur2": _java_hash, "crc32": zlib.crc32}


class ByKey(Partitioner):  # type: ignore[misc]
    """Chooses as kafka-python's default does, with less work for each record."""

    def partition(self, topic: str, key: bytes, *more: Any) -> int:
        *_, cluster = more
        return _java_hash(key) % len(cluster.partitions_for_topic(topic))
