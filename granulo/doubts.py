"""Input that was valid, but was probably not meant as it was learned."""

import logging
import unicodedata

from granulo.backtesting import Backtest
from pipeline.errors import quoted
from pipeline.stream import Stream
from pipeline.values import NUMBER

log = logging.getLogger(__name__)


def warn_of_doubts(run: Backtest) -> None:
    names = {stream.name for stream in run.streams}
    for name in run.settings.warm_start.keys() - names:
        log.warning("warm_start.%s was not used, since no stream has that name.", name)
    for stream in run.streams[:1]:
        _warn_of_spellings(stream, run.reader.source.features)


def _warn_of_spellings(stream: Stream, table_columns: tuple[str, ...]) -> None:
    spellings: dict[str, str] = {}
    for label in stream.classes:
        plain = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
        if (twin := spellings.setdefault(plain, label)) != label:
            log.warning("%s and %s were learned as two classes.", quoted(twin), quoted(label))

    categories = [column for column in stream.space.columns if column.category]
    wordy = {c.feature for c in categories if not NUMBER.fullmatch(c.category or "")}
    for name in sorted({c.feature for c in categories} - wordy - set(table_columns)):
        log.warning(
            "Feature %s was learned as a category, because its first value was text. "
            "If they are measurements, add --set features.%s=number.",
            *(quoted(name), name),
        )
