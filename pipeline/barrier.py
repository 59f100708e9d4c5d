"""What Python does for a stream where its kernel has stopped: grow, keep up, make room and alert.

All that can refuse a record comes first, so a refused one changes nothing.
"""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from granulo.models.arrays import NONE, Ints, Records
from granulo.models.drift.period import has_ended
from granulo.models.state import padded
from granulo.pipeline import admission
from granulo.pipeline.admission import TO_ONE, Route, admit
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.readings import code_of, reading_of, scalar_of
from granulo.pipeline.decoding.values import Label, Values, name_of
from granulo.pipeline.entities import keep_up_entities
from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted
from granulo.pipeline.features.encoder import most_cells
from granulo.pipeline.features.growth import Growth
from granulo.pipeline.features.schema import time_columns
from granulo.pipeline.inputs.meanings import (
    READ_AS_DATES,
    TimeForm,
    as_category,
    as_name,
    parse_time,
    read_time,
)
from granulo.pipeline.inputs.records import ROW as RECORD
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.labels.clock import DAY, clock_news
from granulo.pipeline.labels.join import EXPIRED, MOST_ENDED, NO_OUTCOME, ORPHAN
from granulo.pipeline.labels.sampling import shed
from granulo.pipeline.labels.store import EARLY, WAITING
from granulo.pipeline.labels.supply import supply_news
from granulo.pipeline.labels.tickets import EVERY_EVENT, TICKET
from granulo.pipeline.scoring.batch import Notice
from granulo.pipeline.scoring.outcomes import may_block_untold, review_blocks, review_errors
from granulo.pipeline.scoring.problems import about_problem, renamings
from granulo.pipeline.stream import LAST_HORIZON, Stream

RELIANCE_EVERY = 2**12  # events; and at each doubling before that
LEAST_HORIZON_OF_DATES = 7 * DAY  # within a shorter one, midnight would be the wrong events
SETTLED_AFTER = 10  # events that brought no new feature
NO_ROUTE = Route(TO_ONE, 0, np.zeros(0, np.uint8), np.zeros(0, RECORD), np.zeros(1, np.int64))


def take(stream: Stream, values: Values, start: int, end: int, is_preview: bool = False) -> None:
    """Give these records to one stream. A RefusedError says at which `position` it has stopped."""
    stream.read_from(values, is_preview)
    while start < end:
        start, stop = admit(stream.state, NO_ROUTE, values.table, start, end, is_preview)
        try:
            start += bool(stop) and resolve(stream, values, stop, start)
        except RefusedError as refusal:
            refusal.position = start
            raise


def take_labels(stream: Stream, decoder: Decoder, record: Record, labels: Collection[Label]) -> int:
    """Those that came before the stream's first event. Returns how many are of a class too many."""
    stream.run_models()
    own, refused = stream.values, 0
    values = decoder.of_own_form([label._asdict() for label in labels], record)
    for position in range(len(labels)):
        try:
            take(stream, values, position, position + 1)
        except RefusedError:
            refused += 1
    stream.run_models()
    stream.read_from(own)
    return refused


def resolve(stream: Stream, values: Values, stop: int, position: int) -> bool:
    """Returns whether the record has been taken. Raises RefusedError."""
    if stop == admission.REFUSAL:
        raise values.refusals[position].copy()
    if stop == admission.NEWS:
        _follow_news(stream, position)
    elif stop == admission.TICKET:
        _take_ticket(stream, position)
    elif stop == admission.ROOM:
        _make_room(stream, position)
    elif stop == admission.INCUMBENT:
        _add_incumbent(stream, position)
    elif stop == admission.NAME:
        _name_category(stream, position)
    elif stop == admission.UPKEEP:
        _keep_up(stream, position)
    else:
        _grow(stream, stop, position)
    return stop in (admission.NEWS, admission.TICKET)


def keep_budgets(stream: Stream) -> None:
    counts, rules = stream.join.store.counts, stream.join.rules
    while counts.waiting > rules.most_events or counts.used > rules.most_bytes:
        shed_waiting(stream, counts.used - rules.most_bytes, counts.waiting - rules.most_events)


def shed_waiting(stream: Stream, size: int = 0, events: int = 1) -> None:
    """Drop at least this many events, and about this many bytes."""
    join, slots = stream.join, stream.join.store.slots(WAITING)
    least = min(max(events, size * len(slots) // join.store.counts.used, 1), len(slots))
    numbers = join.store.heads["number"][slots]
    goes = shed(join.sampler, numbers, stream.events, least, bool(join.rules.wait))
    join.outcomes[EXPIRED] += goes.sum()
    join.store.drop_waiting(slots[goes])


def teach_corrections(stream: Stream) -> None:
    """Those that came in a pause, which has ended."""
    owed = np.flatnonzero(stream.join.store.is_owed())
    for start in range(0, len(owed), stream.intake.most_rows):
        slots = owed[start : start + stream.intake.most_rows]
        stream.make_room(rows=stream.join.corrections(slots))
        stream.run_models()


def read_ticket(values: Values, position: int, form: TimeForm = "unknown") -> tuple[Any, float]:
    """Returns its entity, and its time in seconds. Raises RefusedError."""
    entity = values.part(position, "entity")
    if type(entity) is dict or not reading_of(entity).code:
        raise RefusedError(Cause.BAD_FIELD, "entity must be text, a number or a boolean")
    time, sent_at = values.part(position, "ts"), values.table.items["sent_at"].item(position)
    if time is None and sent_at <= 0:
        raise RefusedError(Cause.BAD_FIELD, "the label has no time; check label_fields.ts")
    seconds = sent_at / 1000 if time is None else read_time(time, form)[0]
    if seconds is None:
        raise RefusedError(Cause.BAD_FIELD, f"the label's time {quoted(str(time))} can't be read")
    return entity, seconds


def events_of_ticket(stream: Stream, values: Values, position: int) -> tuple[Records, Ints]:
    """Returns it, with no label yet, and its events' slots. Raises RefusedError."""
    entity, seconds = read_ticket(values, position, stream.time_form)
    tickets = stream.join.tickets
    is_stream = tickets.rules.column == NONE and name_of(entity) == stream.name
    code = EVERY_EVENT if is_stream else reading_of(entity).code
    ticket = np.array([(code, seconds, NONE)], TICKET)
    slots, written = tickets.slots_of(stream.join.store, ticket), values.part(position, "ts")
    is_date = type(written) is str and ":" not in written and seconds % DAY == 0
    is_vague = is_date and tickets.rules.horizon < LEAST_HORIZON_OF_DATES
    if is_vague and (stream.join.store.heads["time"][slots] % DAY > 0).any():
        problem = f"the label's time {quoted(written)} is only a date, and its events have hours"
        raise RefusedError(Cause.BAD_FIELD, f"{problem}; give it a time of day")
    return ticket, slots


def _take_ticket(stream: Stream, position: int) -> None:
    ticket, slots = events_of_ticket(stream, values := stream.values, position)
    name, intake = f"{values.label(position)}", stream.intake
    intake.is_event, intake.code = False, 0
    if name not in stream.settings.labels.unknown:
        _add_class(stream, _new_class(stream, position), position)
    label = NO_OUTCOME if name in stream.settings.labels.unknown else stream.class_of(name)
    ticket["label"], join = label, stream.join
    stream.make_room(tickets=join.tickets.adding(ticket))
    admission.link(stream.state, values.table, position)
    for start in range(0, len(slots), intake.most_rows):
        stream.run_models()
        own = slots[start : start + intake.most_rows]
        stream.make_room(rows=padded(stream.join.rows, len(own)))
        admission.take_ticket(stream.state, values.table, position, own, label)
    if not len(slots):
        join.outcomes[ORPHAN] += 1
        join.supply.strays += 1


def _grow(stream: Stream, stop: int, position: int) -> None:
    """Columns come before classes, in an order that the papers' models depend on."""
    values, settings = stream.values, stream.settings
    label = _new_class(stream, position) if stop & admission.CLASS else None
    if stop & admission.FEATURES:
        verdicts = stream.state.value.encoder.verdicts
        growth = Growth(stream.schema, settings, values, position, verdicts, stream.events + 1)
        if any(not column.derived for column in growth.columns):  # the user didn't ask for those
            stream.quota.require(stream.name, stream.charge(growth.columns))
            stream.settles_at = stream.events + 1 + SETTLED_AFTER
        if growth.columns or growth.handovers:
            stream.run_models()
        if growth.columns:
            _tell_of_renamings(stream, position)
        growth.note_fields()
        stream.open_columns(growth.columns)
        for handover in growth.handovers:
            stream.hand_over(*handover)
        stream.notes.reviewed_at = stream.events + 1
        stream.notes.crowded_out += len(growth.handovers)
    if stop & admission.TIME:
        stream.open_columns(time_columns())
    if stop & admission.UPKEEP:
        _keep_up(stream, position)
    for new in (settings.labels.default if stop & admission.DEFAULT_CLASS else None, label):
        if new is not None:
            _add_class(stream, new, position)


def _name_category(stream: Stream, position: int) -> None:
    at, values = stream.intake.unnamed, stream.values
    verdict = stream.state.value.encoder.verdicts[at]
    name = as_category(scalar_of(values.value(values.positions(position)[at])))
    stream.name_category(stream.fields.table["category"][verdict["field"]], verdict["slot"], name)


def _new_class(stream: Stream, position: int) -> str:
    label = stream.values.label(position) or stream.early_names[stream.intake.code]
    if stream.class_of(label) == NONE and stream.intake.has_all_classes:
        problem = f"label {quoted(label)} is one class too many for this stream"
        raise over_limit(problem, "classes", stream.settings.limits.classes)
    return label


def _add_class(stream: Stream, name: str, position: int) -> None:
    if stream.class_of(name) == NONE:
        _alert(stream, position, "new_class", {"class": name}, stream.intake.is_event)
    stream.add_class(name)


def _add_incumbent(stream: Stream, position: int) -> None:
    stream.add_incumbent()
    for name in () if stream.questions.is_preview else stream.questions.answered:
        _add_class(stream, name, position)


def _keep_up(stream: Stream, position: int) -> None:
    events, models, values = stream.events, stream.models, stream.values
    stream.open_columns(stream.schema.class_statistics(len(stream.classes)))
    if stream.horizon <= min(events, LAST_HORIZON):
        charge = stream.charge(horizon=2 * stream.horizon)
        if stream.quota.has_room_for_history(stream.name, charge, (2 * stream.horizon, 0)):
            stream.run_models()
            stream.horizon *= 2
            models.set_horizon(stream.horizon)
            stream.update_charge()
    if events and (events.bit_count() == 1 or events % RELIANCE_EVERY == 0):
        stream.run_models()
        models.measure_reliance()
        if stream.join.supply.late and not stream.settings.labels.settle_silence:
            recent = models.scores.recent_confusion(0, list(stream.classes))
            _tell(stream, position, review_errors(stream.join.supply, recent, events), True)
    if may_block_untold(stream.settings):
        stream.run_models()
        _tell(stream, position, review_blocks(stream.join.supply), True)
    keep_up_entities(stream)
    time = stream.state.value.time.item()
    if time != time:
        time = values.table.items["sent_at"].item(position) / 1000
    if has_ended(models.alarms.period, events, time):
        stream.run_models()
        models.alarms.monitor.start_period()
    stream.intake.kept_up_at = events


def _make_room(stream: Stream, position: int) -> None:
    values = len(stream.values.positions(position))
    start, end = stream.values.table.items[["start", "end"]].item(position)
    width = most_cells(values, end - start, stream.notes.has_text)
    join, rows = stream.join, stream.join.progress.rows
    store, counts = join.store, join.store.counts
    if counts.end == len(store.events.heads) or counts.cells_end + width > len(store.events.cells):
        stream.run_models()  # since its rows name slots
        store = store.with_room(2 * rows, width)
    elif rows >= stream.intake.most_rows or join.rules.reads_guesses:
        stream.run_models()
    needed, room = rows + 3 + min(counts.waiting, MOST_ENDED) * bool(join.rules.wait), join.rows
    if needed > len(room):
        room = padded(room, 2 * needed)
    stream.make_room(values, store=store, rows=room)


def _follow_news(stream: Stream, position: int) -> None:
    join, values, news = stream.join, stream.values, list[tuple[str, str]]()
    if stream.intake.is_event and stream.intake.has_new_time_form:
        stream.time_form = stream.questions.time_form
        if stream.time_form == "dates":
            news.append(("clock", READ_AS_DATES.format(parse_time(values.part(position, "ts")))))
    if stream.intake.code and (label := values.label(position)):
        _keep_name(stream, label)
    news += [*clock_news(join.clock), *supply_news(join.supply, join.sampler, stream.events)]
    _tell(stream, position, news)
    keep_budgets(stream)


def _tell(
    stream: Stream, position: int, news: Iterable[tuple[str, str]], is_next: bool = False
) -> None:
    for problem, message in news:
        stream.problems[problem] += 1
        _alert(stream, position, "data_quality", about_problem(problem, message), is_next)


def _tell_of_renamings(stream: Stream, position: int) -> None:
    given = dict(stream.values.features(position))
    for name, message in renamings(stream.schema, stream.models.alarms.monitor, given).items():
        stream.problems["renamed"] += 1
        details = about_problem("renamed", message) | {"feature": name}
        _alert(stream, position, "data_quality", details, is_next=True)


def _keep_name(stream: Stream, label: str) -> None:
    """Of an early label. Those of labels that are gone are dropped from time to time."""
    store, names = stream.join.store, stream.early_names
    if len(names) > 2 * store.counts.early + MOST_ENDED:
        codes = set(store.heads["sent_at"][store.slots(EARLY)].tolist())
        stream.early_names = names = {code: names[code] for code in codes & names.keys()}
    names[code_of(as_name(label))] = label


def _alert(
    stream: Stream, position: int, kind: str, details: dict[str, Any], is_next: bool = False
) -> None:
    """After the results of the rows before it. With `is_next`, its event has not been counted."""
    stream.run_models()
    stream.results.append(
        Notice.of(stream.values, position, stream.name, stream.events + is_next, kind, details)
    )
