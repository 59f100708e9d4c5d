"""One partition's records in, records to publish out.

The processor does no I/O and reads no clock, and its results don't depend on how the records are
batched or where it was stopped and restored. So a backtest predicts exactly what a worker would.
"""

from collections.abc import Iterable, Mapping

from pipeline.conflicts import check_settings
from pipeline.errors import RefusedError, over_limit
from pipeline.events import decode_event, too_long
from pipeline.panel import Panel
from pipeline.quota import Quota
from pipeline.records import InputRecord, Outputs
from pipeline.settings import ProcessorSettings
from pipeline.snapshots import changed_parts, restore_stream
from pipeline.stream import Stream

PartName = tuple[str, str]  # a stream, and a part of its snapshot


def stream_name(key: bytes | None, partition: int) -> str:
    return key.decode(errors="backslashreplace") if key else f"partition-{partition}"


class Processor:
    def __init__(self, settings: ProcessorSettings, partition: int = 0, offset: int = 0) -> None:
        self.partition = partition
        self.offset = offset  # of the next record; earlier ones have been applied, and are skipped
        self.streams: dict[str, Stream] = {}
        self._settings = settings
        self._quota = Quota(settings.limits.partition_bytes)
        self._changed: dict[str, Stream] = {}

    def process(self, records: Iterable[InputRecord]) -> Outputs:
        outputs, limits = Outputs(), self._settings.limits
        touched: dict[bytes | None, Stream] = {}
        for record in records:
            if record.offset < self.offset:
                continue
            self.offset = record.offset + 1
            try:
                event = decode_event(record.value, limits)
                if stream := touched.get(record.key):
                    stream.accept(record, event, outputs)
                else:
                    stream = self._stream_for(record.key)
                    stream.accept(record, event, outputs)
                    # Only now, so that a refused record leaves no empty stream behind.
                    self._keep(stream)
                    touched[record.key] = stream
            except RefusedError as refusal:
                outputs.refuse(self.partition, record, refusal)
        for stream in touched.values():
            stream.flush(outputs)
        return outputs

    def take_changes(self) -> dict[PartName, bytes | None]:
        """The snapshot parts that may differ since the last call; None for one that is gone."""
        changed, self._changed = self._changed, {}
        return {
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
            check_settings(stream, self._settings)
            self.streams[name] = stream

    def _stream_for(self, key: bytes | None) -> Stream:
        name = stream_name(key, self.partition)
        if stream := self.streams.get(name):
            return stream
        limits = self._settings.limits
        if len(name) > limits.text_length:
            raise too_long("the key", limits)
        if len(self.streams) >= limits.partition_streams:
            problem = (
                "the key would start one stream too many on this partition; a key names a model, "
                "so it should not be a customer's or a device's id"
            )
            raise over_limit(problem, "partition_streams", limits.partition_streams)
        panel = Panel(self._settings.specs())
        self._quota.require(panel.most_bytes(columns=0, classes=0))
        return Stream(name, self.partition, self._settings, self._quota, panel)

    def _keep(self, stream: Stream) -> None:
        if stream.name not in self.streams:
            self.streams[stream.name] = stream
            stream.recount()
        self._changed[stream.name] = stream
