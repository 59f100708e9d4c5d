"""A feature that goes missing, sticks at one value, or is taken over by a new category.

Each problem gathers evidence as a CUSUM test does. Real features have gaps and runs of their own,
so an alert also needs twice the most evidence that has ever come to nothing.

One user who fills the stream looks like all of these at once: their id takes over, and their age
and country stick. So evidence then grows very slowly, unless the id is an upstream's default.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import code_of, log
from granulo.models.arrays import NONE, Flags, Floats, Ints, Records
from granulo.models.drift.signals import Signals
from granulo.models.runtime.kernel import inlined, kernel, layout_of

PROBLEMS = "missing", "stuck", "new_category"
MISSING, STUCK, NEW_CATEGORY = range(len(PROBLEMS))
WARM_UP, LEAST_VALUES = 300, 100  # events from a feature's first, and values among them
MEMORY = 5000  # events
ALARM_EVIDENCE = 60.0  # an event adds at most 1
SUSPECT_EVIDENCE = 30.0
RECORDS = 2.0
LOST_SHARE = 0.3  # of the values that usually come; evidence grows when more go missing
TAKEN_SHARE = 0.2  # of the events; evidence grows when a new category has more
NEW_SHARE = 0.02  # a category that has had less is new
MOST_STUCK_STEP = 0.6  # less than a takeover's, which is the better account of the two
OTHER_VALUE_STEP = 8.0  # so a feature that seldom repeats is stuck though 5% still vary
COUNTERS = 256  # in the count-min sketch of a feature's categories
KEPT_EACH_PERIOD = 0.75
RECURRING = 0.4  # what an alert counts for after three periods
ENTITY_VALUES = 32  # an entity's sketch is as even as that of this many values that never collide
FILLING_EVIDENCE = SUSPECT_EVIDENCE / 2
PATIENT_STEP = (ALARM_EVIDENCE - SUSPECT_EVIDENCE) / MEMORY
DEFAULT_NAMES = (
    *("unknown", "unk", "undefined", "unspecified", "unassigned", "unset", "not set", "not_set"),
    *("none", "null", "nil", "nan", "na", "missing", "empty", "error", "invalid"),
    *("default", "other", "new", "anonymous", "guest", "test", "0", "-1", "-", "?"),
)
DEFAULTS = np.unique(
    [float(code_of(own)) for name in DEFAULT_NAMES for own in (name, name.title(), name.upper())]
)


@dataclass
class Feature:
    events: int = 0
    values: int = 0
    missing: float = 0.0  # these two are the usual shares
    repeated: float = 0.0
    last: float = 0.0
    stuck_at: float = 0.0
    candidate: float = 0.0  # the code of the category that may be taking over
    takeovers: float = 0.0  # of late
    counted: int = 0  # in the sketch


@dataclass
class Cusum:
    evidence: float = 0.0
    peak: float = 0.0  # since it was last 0
    record: float = 0.0
    alerts: float = 0.0  # of late
    is_on: bool = False
    was_on: bool = False  # ever since the period began
    is_new: bool = False  # and has yet to be reported


class QualityDetector(NamedTuple):
    """It has a row for each column."""

    features: Records
    tests: Records  # by problem
    sketch: NDArray[np.uint16]

    @classmethod
    def empty(cls) -> "QualityDetector":
        tests = np.zeros((0, len(PROBLEMS)), layout_of(Cusum))
        return cls(np.zeros(0, layout_of(Feature)), tests, np.zeros((0, COUNTERS), np.uint16))

    def note_told(self, columns: Ints) -> None:
        """A takeover that a drift alarm has reported needs no alert."""
        takeovers = self.tests[:, NEW_CATEGORY]
        takeovers["is_on"][columns] |= takeovers["evidence"][columns] > 1

    def start_period(self) -> None:
        """A problem that has lasted a whole period is how things are now."""
        is_over = self.tests["was_on"] & self.tests["is_on"]
        self.features["missing"][is_over[:, MISSING]] = 1.0
        self.features["repeated"][is_over[:, STUCK]] = 1.0
        self.tests[is_over] = 0
        self.tests["was_on"] = self.tests["is_on"]
        self.tests["record"] *= KEPT_EACH_PERIOD
        self.tests["alerts"] *= KEPT_EACH_PERIOD
        self.features["takeovers"] *= KEPT_EACH_PERIOD


@inlined
def observe_features(detector: QualityDetector, signals: Signals, values: Floats) -> bool:
    """Returns whether a problem has begun."""
    has_begun = is_one_user = False
    for column in signals.sent:
        if signals.is_category[column]:
            is_one_user |= _is_filling(detector, column, values[column])
    for column in signals.sent:
        value, feature, tests = values[column], detector.features[column], detector.tests[column]
        if signals.former[column] != NONE and not np.isnan(values[signals.former[column]]):
            feature.events = feature.values = 0  # the feature is back to its first type
            for test in tests:
                test.evidence, test.peak, test.is_on = 0.0, 0.0, False
            continue
        feature.events += 1
        is_missing = np.isnan(value)
        is_young = feature.events <= WARM_UP or feature.values < LEAST_VALUES
        if not (tests[MISSING].is_on or is_one_user):
            feature.missing += (is_missing - feature.missing) / min(feature.events, MEMORY)
        if is_missing or tests[MISSING].evidence:
            step = is_missing - feature.missing - LOST_SHARE * (1 - feature.missing)
            has_begun |= _weigh(tests[MISSING], step, is_one_user, is_young)
        if is_missing:
            continue
        feature.values += 1
        if signals.is_category[column]:
            sketch = detector.sketch[column]
            has_begun |= _watch_categories(feature, tests, sketch, value, is_one_user, is_young)
        has_begun |= _watch_repeats(feature, tests[STUCK], value, is_one_user, is_young)
    return has_begun


@kernel
def find_suspects(detector: QualityDetector, is_suspect: Flags) -> None:
    for column, tests in enumerate(detector.tests):
        is_suspect[column] = False
        for problem in (STUCK, NEW_CATEGORY):
            least = max(SUSPECT_EVIDENCE, tests[problem].record)
            is_suspect[column] |= tests[problem].is_on or tests[problem].evidence > least


@inlined
def _is_filling(detector: QualityDetector, column: int, code: float) -> bool:
    """Whether that is a user who has had much of the stream, but not for long."""
    feature, tests = detector.features[column], detector.tests[column]
    has_taken_over = code == feature.candidate and tests[NEW_CATEGORY].evidence > FILLING_EVIDENCE
    is_stuck = code == feature.stuck_at and tests[STUCK].evidence > FILLING_EVIDENCE
    is_on = tests[NEW_CATEGORY].is_on or tests[STUCK].is_on
    return (has_taken_over or is_stuck) and not is_on and _is_user(detector.sketch[column], code)


@kernel
def _is_user(sketch: NDArray[np.uint16], code: float) -> bool:
    """Whether the other values are many, each with a small share, and this is no default."""
    total = squares = 0
    for counter, count in enumerate(sketch):
        if counter not in _counters(code):
            total, squares = total + int(count), squares + int(count) ** 2
    return total**2 > 2 * ENTITY_VALUES * squares and code not in DEFAULTS


@inlined
def _counters(code: float) -> tuple[int, int]:
    return int(code) % COUNTERS, int(code) // COUNTERS % COUNTERS


@inlined
def _count(feature: Feature, sketch: NDArray[np.uint16], code: float, is_unusual: bool) -> float:
    """Returns the category's share so far. An unusual event is not counted."""
    one, other = _counters(code)
    share = min(sketch[one], sketch[other]) / max(feature.counted, 1)
    if not is_unusual:
        sketch[one] += 1
        sketch[other] += other != one
        feature.counted += 1
    if feature.counted >= 2 * MEMORY:
        feature.counted = MEMORY
        for counter in range(COUNTERS):
            sketch[counter] //= 2
    return float(share)


@inlined
def _watch_repeats(
    feature: Feature, test: Cusum, value: float, is_one_user: bool, is_young: bool
) -> bool:
    is_repeat, feature.last = value == feature.last, value
    if not (test.is_on or is_one_user):
        feature.repeated += (is_repeat - feature.repeated) / min(feature.values, MEMORY)
    if not test.evidence:
        feature.stuck_at = value
        if not is_repeat:
            return False
    step = min(-log(max(feature.repeated, 0.1)), MOST_STUCK_STEP)
    if value != feature.stuck_at:
        step = -OTHER_VALUE_STEP / (1 - feature.repeated) ** 2
    return _weigh(test, step, is_one_user, is_young)


@inlined
def _watch_categories(
    feature: Feature,
    tests: Records,
    sketch: NDArray[np.uint16],
    code: float,
    is_one_user: bool,
    is_young: bool,
) -> bool:
    test, share = tests[NEW_CATEGORY], _count(feature, sketch, code, is_one_user)
    if test.is_on and code == feature.candidate and share > 4 * NEW_SHARE:
        _end(test)  # it is one of the usual ones now
    # A first sight gives way to the next, since among many values most are never seen again.
    is_new = share < NEW_SHARE and feature.values > WARM_UP
    if is_new and test.evidence <= 1 - 2 * TAKEN_SHARE and code != feature.candidate:
        feature.candidate, test.evidence = code, 0.0
    is_taken = code == feature.candidate and (test.evidence > 0 or is_new)
    step, is_others_run = is_taken - TAKEN_SHARE, code == feature.last and not is_taken
    if is_others_run and test.evidence and not test.is_on and _is_user(sketch, feature.candidate):
        step = -OTHER_VALUE_STEP  # the next user's turn has come
    if not ((is_taken or test.evidence) and _weigh(test, step, is_one_user, is_young)):
        return False
    tests[STUCK].is_on = tests[STUCK].evidence > 0  # which then needs no alert
    # One whose categories come in runs, such as the month, is taken over all the time.
    test.is_new = feature.takeovers <= 1 + RECURRING or feature.repeated < 0.5
    feature.takeovers, test.alerts = feature.takeovers + 1, 0.0  # another category is no habit
    return bool(test.is_new)


@inlined
def _weigh(test: Cusum, step: float, is_one_user: bool, is_young: bool) -> bool:
    """Returns whether the problem has just begun."""
    is_patient = is_one_user and test.evidence > SUSPECT_EVIDENCE
    test.evidence += min(step, PATIENT_STEP) if is_patient else step
    test.peak = max(test.peak, test.evidence)
    if test.evidence <= max(test.peak - ALARM_EVIDENCE if test.is_on else 0.0, 0.0):
        _end(test)
    elif is_young:
        test.record = max(test.record, test.peak)
    elif not test.is_on and test.evidence > max(ALARM_EVIDENCE, RECORDS * test.record):
        test.is_on = test.is_new = True
        return True
    return False


@inlined
def _end(test: Cusum) -> None:
    """A problem that keeps coming back, such as each night, is that feature's habit."""
    if not test.is_on or test.alerts > RECURRING:
        test.record = max(test.record, test.peak)
    test.alerts += test.is_on
    test.evidence = test.peak = 0.0
    test.is_on = test.was_on = False
