"""Earlier versions of a partition's models, at widening intervals.

Their contents are on a topic of their own, which no worker reads, and a checkpoint lists them. No
result depends on them, since a rollback brings its model along. So they may follow the clock.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import msgspec
from isal.isal_zlib import crc32

from granulo.pipeline.commands.messages import pack
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.outputs.metrics.standing import standing_of
from granulo.pipeline.storage.checkpoints import VERSIONS, PartName, Writes
from granulo.pipeline.storage.envelope import seal
from granulo.pipeline.storage.forgotten import Forgotten
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.storage.versions import PIECE_BYTES, Version, next_era, read_versions
from granulo.pipeline.stream import Stream

# A version is due after this long, or after this many labels. Between two checkpoints, which can
# be far apart in a backlog, the labels must also have grown by this factor.
INTERVAL_SECONDS, LEAST_LABELS, GROWTH = 600, 500, 1.25
# It is paid for by this share of the snapshots that the stream writes. Light traffic writes few, so
# the partition also has an allowance, which fills up again by that many bytes a second.
WRITE_SHARE, ALLOWANCE_BYTES, ALLOWANCE_RATE = 1 / 8, 2**20, 2**14
# Each takes milliseconds, and a whole fleet can be due at once. A step keeps only one.
MOST_IN_A_CHECKPOINT = 16


class LastRecord(NamedTuple):
    time: float
    applied_at: float


class Plan(NamedTuple):
    contents: Writes  # to be acknowledged before the checkpoint
    parts: dict[PartName, bytes | None]  # of the checkpoint
    deletions: Writes  # for after it


class History:
    """It holds the list of each stream's versions, and the contents of those not yet written."""

    def __init__(
        self, partition: int, parts: Mapping[PartName, bytes], most: int, days: float
    ) -> None:
        """`parts` are the last checkpoint's, and `most` is the versions of each stream."""
        self._partition, self._most, self._lifetime = partition, most, 86_400 * days
        self._stored = {s: read_versions(parts[s, n]) for s, n in parts if n == VERSIONS}
        self._changed: dict[str, list[Version]] = {}
        self._packed: dict[tuple[str, int], bytes] = {}  # by stream and slot, until it is written
        self._active: dict[str, LastRecord] = {}  # the streams with records since their last check
        self._first_seen: dict[str, float] = {}
        self._credit: defaultdict[str, float] = defaultdict(float)
        self._allowance, self._allowed_at = float(ALLOWANCE_BYTES), math.inf
        self._expires_at = self._first_expiry()
        self._forgotten = len(Forgotten.among(parts).entities)

    def has_expired(self, now: float) -> bool:
        return now >= self._expires_at

    def note(self, step: Sequence[Outputs], streams: Mapping[str, Stream], now: float) -> None:
        """Call this after each step of the processor, with all its outputs."""
        if self._most:
            self._forgotten = max([self._forgotten, *(outputs.forgotten for outputs in step)])
            self._keep_of_step(step, streams, now)
        if codes := {code for outputs in step for code in outputs.forgotten_streams}:
            for name in {*self._stored, *self._changed}:
                if code_of(name) in codes:
                    self._changed[name] = []

    def _keep_of_step(
        self, step: Sequence[Outputs], streams: Mapping[str, Stream], now: float
    ) -> None:
        refill, self._allowed_at = ALLOWANCE_RATE * max(now - self._allowed_at, 0), now
        self._allowance = min(self._allowance + refill, ALLOWANCE_BYTES)
        displaced, has_kept = set(), False
        for stream, command, timestamp in (one for outputs in step for one in outputs.displaced):
            self._keep(stream, LastRecord(timestamp / 1000, now), now, command)
            self._active.pop(stream.name, None)
            displaced.add(stream.name)
        latest = {batch.stream: batch for outputs in step for batch in outputs.batches}
        for name, batch in latest.items():
            if name not in displaced:
                self._active[name] = LastRecord(batch.last_timestamp / 1000, now)
                has_kept = has_kept or self._keep_if_due(streams[name], now, GROWTH)

    def plan(self, streams: Mapping[str, Stream], now: float) -> Plan:
        kept = 0
        for name in list(self._active):
            if kept < MOST_IN_A_CHECKPOINT:
                kept += self._keep_if_due(streams[name], now, growth=1)
                del self._active[name]
        if self.has_expired(now):
            for name in self._stored:
                if len(young := self._young(name, now)) < len(self._versions(name)):
                    self._changed[name] = young
        plan = Plan({}, {}, {})
        for name, versions in self._changed.items():
            self._plan_stream(name, versions, plan)
        if self._changed:
            self._expires_at = self._first_expiry()
        self._changed, self._packed = {}, {}
        return plan

    def has_versions(self, name: str) -> bool:
        return bool(self._versions(name))

    def add_credit(self, written: Mapping[str, int]) -> None:
        """With the bytes that a checkpoint wrote, by stream."""
        for name, size in written.items():
            self._credit[name] += WRITE_SHARE * size

    def _versions(self, name: str) -> list[Version]:
        return self._changed.get(name, self._stored.get(name, []))

    def _young(self, name: str, now: float) -> list[Version]:
        return [v for v in self._versions(name) if now < v.kept_at + self._lifetime]

    def _first_expiry(self) -> float:
        oldest = min((v.kept_at for kept in self._stored.values() for v in kept), default=math.inf)
        return oldest + self._lifetime if self._most else math.inf

    def _keep_if_due(self, stream: Stream, now: float, growth: float) -> bool:
        name, labels = stream.name, int(stream.models.scores.totals[0, 0])
        if versions := self._versions(name):
            since, had = versions[-1].kept_at, versions[-1].standing.scored
        else:
            since, had = self._first_seen.setdefault(name, now), 0
        has_grown = labels >= max(had + LEAST_LABELS, growth * had)
        is_due = has_grown or (labels and now - since >= INTERVAL_SECONDS)
        if not is_due or stream.is_paused or max(self._credit[name], self._allowance) <= 0:
            return False
        self._keep(stream, self._active[name], now)
        return True

    def _keep(
        self, stream: Stream, last: LastRecord, now: float, before: str | None = None
    ) -> None:
        name, packed = stream.name, pack(saved_model(stream))
        if self._credit[name] <= 0 < self._allowance:
            self._allowance -= len(packed)
        else:
            self._credit[name] -= len(packed)
        known = [*self._stored.get(name, []), *self._versions(name)]
        slot = next(slot for slot in count() if all(slot != version.slot for version in known))
        number = max((version.number for version in known), default=0) + 1
        contents = slot, len(packed), crc32(packed), last.applied_at
        new = Version(number, last.time, now, before, stream.events, standing_of(stream), *contents)
        new.reached, new.era = stream.version, next_era(self._versions(name))
        new.forgotten = self._forgotten
        self._changed[name] = thinned([*self._young(name, now), new], self._most, now)
        self._packed[name, slot] = packed

    def _plan_stream(self, name: str, versions: list[Version], plan: Plan) -> None:
        before = self._stored.pop(name, [])
        # With none left, no slot is used again, so a crash after the checkpoint would strand them.
        deletions = plan.deletions if versions else plan.contents
        for version in before:
            if version not in versions:
                deletions.update(dict.fromkeys(version.keys(self._partition, name)))
        for version in versions:
            if version not in before:
                packed = self._packed[name, version.slot]
                for piece, key in enumerate(version.keys(self._partition, name)):
                    plan.contents[key] = packed[piece * PIECE_BYTES : (piece + 1) * PIECE_BYTES]
        if versions:
            self._stored[name] = versions
        plan.parts[name, VERSIONS] = seal(msgspec.msgpack.encode(versions)) if versions else None


def thinned(versions: list[Version], most: int, now: float) -> list[Version]:
    """Each time, without the one whose neighbours' ages differ by the smallest factor.

    The oldest, the newest and the last that a command displaced stay, if there is room.
    """
    kept = list(versions)
    while len(kept) > most:
        ages = [max(now - version.kept_at, 0) + 1e-3 for version in kept]
        undo = max((i for i, version in enumerate(kept) if version.before), default=None)
        gaps = [(ages[i - 1] / ages[i + 1], i) for i in range(1, len(kept) - 1) if i != undo]
        del kept[min(gaps)[1] if gaps else 0]
    return kept
