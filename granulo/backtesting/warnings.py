"""Input that was valid, but was probably not meant as it was learned."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice

from granulo.backtesting.run import Backtest
from granulo.backtesting.traffic import with_margin
from granulo.operations.entities import likely_entities, unmet_settings
from granulo.pipeline.errors import quoted
from granulo.pipeline.features.screening import note_on_left_out
from granulo.pipeline.inputs.meanings import NUMBER
from granulo.pipeline.settings import ANY_STREAM, INCUMBENT, ProcessorSettings
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)

LISTED_PROBLEMS = 10


def warn_of_likely_mistakes(run: Backtest) -> None:
    _warn_of_unused_settings(run.settings, run.streams)
    if (decision := run.settings.decision) and decision.label not in run.totals.classes:
        log.warning("decision.class was not used, since no label was %s.", quoted(decision.label))
    columns = run.reader.source.features  # of a table
    for stream in run.streams[:1]:
        _warn_of_spellings(stream, columns)
        _warn_of_labels(run, stream)
        if stream.text_features and not stream.models.published.forecaster:
            log.warning(
                "Only the ensemble learns from words, so those of %s were not used.",
                ", ".join(map(quoted, stream.text_features)),
            )
        if unread := stream.questions.unread_time:
            log.warning(
                "Times such as %s could not be read, or came before any that shows which part is "
                "the day, so those events had none. Write them as in 2026-03-01T09:30:00.",
                unread,
            )
        # A table has had its chance to give a time, and has no ts to send one in.
        if note := note_on_left_out(stream.fields, stream.schema.has_time or bool(columns)):
            log.warning("%s", note)
    for alert in run.problems[:LISTED_PROBLEMS]:
        log.warning("At event %s: %s", f"{alert['event']:,}", alert["message"])
    for stream in [stream for stream in run.streams if stream.join.sampler.thinned][:1]:
        _warn_of_thinning(stream)


def _warn_of_labels(run: Backtest, stream: Stream) -> None:
    rules = stream.join.rules
    if rules.is_time and not len(run.traffic.times):
        log.warning("labels.wait is a time, but no event has one. Give them a ts, or count events.")
    elif rules.holds_labels and not stream.join.progress.ended:
        log.warning(
            "Nothing was learned, as no wait ended within the run. Check that the oldest "
            "events come first, or shorten labels.wait."
        )
    if stream.questions.unreadable[INCUMBENT] and not run.settings.incumbent_class:
        log.warning(
            "Some of the incumbent's answers were unreadable. "
            "For a bare probability, set fields.incumbent_class."
        )


def _warn_of_thinning(stream: Stream) -> None:
    sampler = stream.join.sampler
    share = max(stream.events - sampler.thinned, 1) / stream.events
    events = with_margin(max(sampler.room, stream.waiting) / share)
    log.warning(
        "Only a sample of the events could wait for a label, so the others' labels count as "
        "orphans. All would fit with about budgets.waiting_events=%s and budgets.waiting_bytes=%s, "
        "within limits.partition_bytes.%s",
        *(f"{size:_}" for size in (events, events * stream.waiting_size)),
        "" if stream.join.rules.wait else " If some labels never come, set labels.wait.",
    )


def _warn_of_unused_settings(settings: ProcessorSettings, streams: list[Stream]) -> None:
    features = {name for s in streams for name in s.fields.features}
    for section, kind, present in (
        ("warm_start", "stream", {ANY_STREAM, *(s.name for s in streams)}),
        ("features", "feature", features),
        ("models", "model", {model.name for s in streams for model in s.models}),
    ):
        for name in sorted(getattr(settings, section).keys() - present):
            log.warning("%s.%s was not used, since the run had no such %s.", section, name, kind)
    for problem in unmet_settings(settings, streams):
        log.warning("%s", problem)
    if streams and (names := likely_entities(settings, streams[0])):
        log.warning(
            "These were learned as numbers: %s. If they name entities, add --set entities=%s.",
            ", ".join(map(quoted, names)),
            ",".join(names),
        )


def _warn_of_spellings(stream: Stream, table_columns: tuple[str, ...]) -> None:
    for one, other in _spelt_twice(stream.classes):
        log.warning("%s and %s were learned as two classes.", one, other)

    columns = stream.schema.active_columns().values()
    categories = dict(sorted((c.feature, c.categories) for c in columns if c.is_category))
    for name, values in categories.items():
        for one, other in islice(_spelt_twice(values), 1):
            log.warning("%s and %s were learned as two categories of %s.", one, other, quoted(name))
    codes = {name for name, values in categories.items() if all(map(NUMBER.fullmatch, values))}
    chosen = {name for name, vote in stream.fields.votes.items() if vote.is_fixed}  # or an id
    for name in sorted(codes - chosen - set(table_columns)):
        log.warning(
            "Feature %s was learned as a category, because its values were quoted codes. "
            "If they are measurements, add --set features.%s=number.",
            quoted(name),
            name,
        )


def _spelt_twice(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    spellings: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if (twin := spellings.setdefault(plain, name)) != name:
            yield quoted(twin), quoted(name)
