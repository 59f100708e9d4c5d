"""The paths in `fields` that no record has a value at. A table checks its own at the start."""

import logging
from difflib import get_close_matches

from granulo.models.arrays import NONE
from granulo.pipeline.errors import PipelineError, listed, quoted
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.stream import Stream
from granulo.producers.packed import Packed
from granulo.producers.source import Source

log = logging.getLogger(__name__)


class UnmatchedPaths:
    """It holds those that the user has set, by their part, until a record has them."""

    def __init__(self, source: Source, settings: ProcessorSettings) -> None:
        paths = settings.paths if source.is_verbatim else None
        parts = {"id", "ts", "stream", "incumbent", *([] if source.label_file else ["label"])}
        named = sorted(parts & paths.model_fields_set) if paths else []
        self._paths = {part: path for part in named if (path := getattr(paths, part))}

    def note(self, outputs: Outputs, hidden_labels: Packed) -> None:
        for part in list(self._paths):
            items = (batch.values.table.items for batch in outputs.batches)
            found = (own["code"] != 0 if part == "label" else own[part] != NONE for own in items)
            if any(one.any() for one in found) or (
                part == "label" and hidden_labels.is_given.any()
            ):
                del self._paths[part]

    def check(self, streams: list[Stream]) -> None:
        """With no label there are no scores, and the real one has been learned as a feature."""
        names = {name.lower(): name for stream in streams for name in stream.fields.rows}
        for part, path in self._paths.items():
            alike = [names[close] for close in get_close_matches(path.lower(), names, 1)]
            hint = f"It may be {listed(alike)}" if alike else f"They have {listed(names.values())}"
            problem = f"fields.{part} is {quoted(path)}, and no record has a value there. {hint}."
            if part == "label":
                raise PipelineError(f"{problem} If they have no label, leave that setting out.")
            log.warning("%s", problem)
