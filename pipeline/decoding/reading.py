"""Reading records outside a processor."""

from collections.abc import Iterator

from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.formats.documents import DocumentReader
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.settings import ProcessorSettings


class RecordReader:
    def __init__(self, settings: ProcessorSettings, readers: Readers | None) -> None:
        self._documents, self._decoder = DocumentReader(settings, readers), Decoder(settings)
        self.readers = self._documents.readers

    def read(self, records: Records) -> Iterator[Values]:
        """Give them all, in as many parts as it takes. Their schemas must have been fetched."""
        while len(records):
            yield (values := self._decoder.decode(records, self._documents.read(records)))
            records = records[len(values.table.items) :]
