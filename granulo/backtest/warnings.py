"""Input that was valid, but was probably not meant as it was learned."""

import logging
import unicodedata

from granulo.backtest.run import Backtest
from granulo.pipeline.decoding.text import NUMBER
from granulo.pipeline.errors import quoted
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)


def warn_of_likely_mistakes(run: Backtest) -> None:
    _warn_of_unused_settings(run.settings, run.streams)
    if (decision := run.settings.decision) and decision.label not in run.classes:
        log.warning("decision.class was not used, since no label was %s.", quoted(decision.label))
    for stream in run.streams[:1]:
        _warn_of_spellings(stream, run.reader.source.features)


def _warn_of_unused_settings(settings: ProcessorSettings, streams: list[Stream]) -> None:
    for section, kind, present in (
        ("warm_start", "stream", {s.name for s in streams}),
        ("features", "feature", {name for s in streams for name in s.schema.votes}),
        ("models", "model", {model.name for s in streams for model in s.models}),
    ):
        for name in sorted(getattr(settings, section).keys() - present):
            log.warning("%s.%s was not used, since the run had no such %s.", section, name, kind)


def _warn_of_spellings(stream: Stream, table_columns: tuple[str, ...]) -> None:
    spellings: dict[str, str] = {}
    for label in stream.classes:
        plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        if (twin := spellings.setdefault(plain, label)) != label:
            log.warning("%s and %s were learned as two classes.", quoted(twin), quoted(label))

    categories = [column for column in stream.schema.active_columns().values() if column.category]
    wordy = {c.feature for c in categories if not NUMBER.fullmatch(c.category or "")}
    for name in sorted({c.feature for c in categories} - wordy - set(table_columns)):
        log.warning(
            "Feature %s was learned as a category, because its values were quoted codes. "
            "If they are measurements, add --set features.%s=number.",
            quoted(name),
            name,
        )
