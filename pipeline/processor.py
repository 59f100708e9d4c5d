"""One partition's records in, records to publish out.

The processor does no I/O and reads no clock, and its results don't depend on how the records are
batched or where it was stopped and restored. So a backtest predicts exactly what a worker would.
"""

from collections.abc import Iterable, Mapping

from granulo.pipeline.decoding.events import decode_event, too_long
from granulo.pipeline.decoding.fields import FieldFinder
from granulo.pipeline.errors import RefusedError, over_limit
from granulo.pipeline.quota import Quota
from granulo.pipeline.records import RESET_HEADER, InputRecord, Outputs
from granulo.pipeline.scoring.model_set import ModelSet
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.reconcile import reconcile
from granulo.pipeline.storage.snapshots import MAIN, changed_parts, part_names, restore_stream
from granulo.pipeline.stream import Stream

PartName = tuple[str, str]  # a stream, and a part of its snapshot


def stream_name(key: bytes | None, partition: int) -> str:
    return key.decode(errors="backslashreplace") if key else f"partition-{partition}"


class Processor:
    def __init__(
        self,
        settings: ProcessorSettings,
        partition: int = 0,
        offset: int = 0,
        saved: Mapping[str, bytes] | None = None,
    ) -> None:
        """`saved` holds, by name, the saved models that new streams start from."""
        self.partition = partition
        self.offset = offset  # of the next record; earlier ones have been applied, and are skipped
        self.streams: dict[str, Stream] = {}
        self._settings = settings
        self._saved = saved or {}
        self._finder = FieldFinder(settings.fields, settings.limits) if settings.fields else None
        self._quota = Quota(settings.limits.partition_bytes)
        self._changed: dict[str, Stream] = {}
        self._removed: list[PartName] = []

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._removed)

    def process(self, records: Iterable[InputRecord]) -> Outputs:
        outputs, limits = Outputs(), self._settings.limits
        by_key, is_own_form = self._settings.stream_per == "key", self._finder is None
        touched: dict[bytes | None, Stream] = {}
        for record in records:
            if record.offset < self.offset:
                continue
            self.offset = record.offset + 1
            if record.headers and RESET_HEADER in record.headers:
                _flush(touched, outputs)
                self._reset(record, outputs)
                continue
            key = record.key if by_key else None
            stream = touched.get(key) or self._touch(key, touched)
            try:
                if not (stream and by_key):  # a key that names a stream was checked then
                    self._check_key(record.key)
                if stream and is_own_form and stream.accept_usual(record, outputs):
                    continue
                event = decode_event(record.value, limits, self._finder)
                if stream:
                    stream.accept(record, event, outputs)
                else:
                    stream = self._new_stream(stream_name(key, self.partition))
                    stream.accept(record, event, outputs)
                    self._keep(stream)  # only now, so that a refused record leaves none behind
                    self._touch(key, touched)
            except RefusedError as refusal:
                outputs.refuse(self.partition, record, refusal)
        _flush(touched, outputs)
        return outputs

    def take_changes(self) -> dict[PartName, bytes | None]:
        """The snapshot parts that may differ since the last call; None for one that is gone."""
        changed, removed, self._changed, self._removed = self._changed, self._removed, {}, []
        return dict.fromkeys(removed) | {
            (name, part): content
            for name, stream in changed.items()
            for part, content in changed_parts(stream).items()
        }

    def restore(self, parts: Mapping[PartName, bytes]) -> None:
        by_stream: dict[str, dict[str, bytes]] = {}
        for (name, part), content in parts.items():
            by_stream.setdefault(name, {})[part] = content
        for name, snapshot in by_stream.items():
            stream = restore_stream(name, self.partition, snapshot, self._settings, self._quota)
            if reconcile(stream, self._settings):
                self._changed[name] = stream
            self._keep(stream)

    def _touch(self, key: bytes | None, touched: dict[bytes | None, Stream]) -> Stream | None:
        stream = self.streams.get(stream_name(key, self.partition))
        if stream:
            touched[key] = self._changed[stream.name] = stream
        return stream

    def _check_key(self, key: bytes | None) -> None:
        """Outputs have to carry it."""
        if key and len(stream_name(key, self.partition)) > self._settings.limits.text_length:
            raise too_long("the key", self._settings.limits)

    def _new_stream(self, name: str) -> Stream:
        settings = self._settings
        if len(self.streams) >= settings.limits.partition_streams:
            problem = (
                "the key would start one stream too many on this partition; where keys are "
                "entities such as customers, set stream_per to partition"
            )
            raise over_limit(problem, "partition_streams", settings.limits.partition_streams)
        if saved := self._saved.get(name):
            stream = restore_stream(name, self.partition, {MAIN: saved}, settings, self._quota)
            reconcile(stream, settings)
        else:
            stream = Stream(name, self.partition, settings, self._quota, ModelSet(settings.specs()))
        self._quota.require(stream.model_bytes)
        return stream

    def _keep(self, stream: Stream) -> None:
        self.streams[stream.name] = stream
        stream.charge()

    def _reset(self, record: InputRecord, outputs: Outputs) -> None:
        name = stream_name(record.key, self.partition)
        if stream := self.streams.pop(name, None):
            self._changed.pop(name, None)
            self._removed += [(name, part) for part in part_names(stream)]
            stream.refund()
            outputs.note_reset(name, self.partition, record)


def _flush(touched: dict[bytes | None, Stream], outputs: Outputs) -> None:
    for stream in touched.values():
        stream.flush(outputs)
    touched.clear()
