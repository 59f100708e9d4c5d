"""Predicting from an event's tokens, and learning what the other members leave unexplained.

It is softmax regression with implicit steps (Kulis and Bartlett, 2010), which never overshoot, so
they can be large. A token's steps shrink as it recurs. Each text learns by itself, or a poor one
would take half of each step from a good one, and has its own share in their sum. That is added to
the mix, times a trust that is learned from what it was when each event came.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import exp, first_most, softmax
from granulo.models.arrays import NONE, Floats, Records
from granulo.models.ensemble.words.tokens import Texts, keys_of, read_tokens
from granulo.models.ensemble.words.weights import (
    MOST_SLOTS,
    STEPS,
    Weights,
    add_weight,
    find_slot,
    slots_for,
    take_slot,
    weight_of,
)
from granulo.models.runtime.kernel import as_record, inlined, kernel
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, flatten

FIRST_RATE, FIRST_UPDATES, MOST_UPDATES = 30.0, 3, 1000  # the rate falls as updates to the -3/4
LEAST_ERROR = 0.02  # in a class's probability, that is worth a step
MOST_RIVALS, HALVINGS = 6, 10
FIRST_TRUST, MOST_TRUST, FIRST_VARIANCE, VARIANCE_ADDED = 0.3, 2.0, 0.1, 2e-6
RECENT, USUAL, SURGE = 100, 2000, 5.0  # two memories in labels, and standard deviations
MOST_LOAD = 0.5
EFFECT_KEPT = 1 - 1 / 1000
SHARE = np.dtype([("trust", "<f8"), ("variance", "<f8")])
RIVAL = np.dtype([("label", "<i8"), ("error", "<f8")])


@dataclass
class Record:
    """It holds how the words have done."""

    trust: float = FIRST_TRUST
    variance: float = FIRST_VARIANCE  # of that
    tokens: int = 0  # that have a slot
    labels: int = 0  # since the last surge of errors
    recent_error: float = 0.0
    usual_error: float = 0.0
    effect: float = 0.0  # the usual size of their logits


class Words(NamedTuple):
    weights: Weights
    record: Record
    shares: Records  # by text
    rivals: Records  # working space
    most_tokens: int = MOST_SLOTS  # past these, the table is to grow

    @classmethod
    def untrained(cls) -> "Words":
        return cls(
            Weights.empty(),
            as_record(Record()),
            np.zeros(0, SHARE),
            np.zeros(MOST_RIVALS + 1, RIVAL),
        )

    def with_texts(self, more: int) -> "Words":
        new = np.array([(1.0, FIRST_VARIANCE)] * more, SHARE)
        return self._replace(shares=np.append(self.shares, new))

    def with_room(self, horizon: int, classes: int) -> "Words":
        weights = self.weights.with_classes(classes)
        can_grow = len(weights.heads) < slots_for(horizon)
        most = int(MOST_LOAD * len(weights.heads)) if can_grow else MOST_SLOTS
        return self._replace(weights=weights, most_tokens=most)

    def grown(self) -> "Words":
        return self._replace(weights=self.weights.doubled())

    def forget(self, column: int, phrases: bytes | None) -> None:
        heads, entries = self.weights
        goes = (heads["column"] == column & 255) & (heads["key"] > 0)
        if phrases is not None:
            goes &= np.isin(heads["key"], keys_of(column, phrases))
        heads[goes], entries[goes] = 0, 0
        self.record.tokens -= int(goes.sum())

    def state(self, classes: int) -> Arrays:
        return (
            self.weights.state(classes)
            | flatten("words", self.record)
            | {"words.shares": self.shares}
        )

    def restored(self, stored: StoredState, classes: int) -> "Words":
        record = stored.load("words", self.record)
        stored.require(0 <= record.trust <= MOST_TRUST, "words.trust", "is out of range")
        shares = stored.array("words.shares", self.shares)
        return Words(Weights.restored(stored, classes), record, shares, self.rivals)


NO_WORDS = Words.untrained()  # for all the streams that have no text, and so never change it


@kernel
def find_logits(words: Words, pinned: Pinned[Texts], row: int, logits: Floats) -> None:
    """The row's tokens and each text's logits stay in `pinned`, for the functions below."""
    read_tokens(pinned, row)
    texts, weights = pinned.value, words.weights
    for token in texts.tokens[: texts.found.tokens]:  # first, so that the cache's misses overlap
        token.slot = find_slot(weights, token.key)
    logits[:] = 0.0
    for text, share in enumerate(words.shares):
        own = texts.logits[text]
        own[:] = 0.0
        for token in texts.tokens[texts.starts[text] : texts.starts[text + 1]]:
            if token.slot != NONE:
                for entry in weights.entries[token.slot, : weights.heads[token.slot].used]:
                    own[entry.label] += entry.weight * (token.size / STEPS)
        for label in range(min(len(logits), len(own))):
            logits[label] += share.trust * own[label]


@kernel
def credit_words(
    words: Words, pinned: Pinned[Texts], label: int, rival: int, weight: float
) -> None:
    """Give each word the effect of its tokens, in favour of a class and against its rival."""
    texts, weights = pinned.value, words.weights
    for word in texts.words[: texts.found.words]:
        word.effect = 0.0
    for text, share in enumerate(words.shares):
        for token in texts.tokens[texts.starts[text] : texts.starts[text + 1]]:
            if token.slot != NONE and token.word != NONE:
                lead = weight_of(weights, token.slot, label) - weight_of(weights, token.slot, rival)
                texts.words[token.word].effect += weight * share.trust * token.size * lead


@kernel
def learn_words(
    words: Words, pinned: Pinned[Texts], others: Floats, own: Floats, label: int
) -> None:
    """`others` has the logits of the other members' mix, and `own` those from `find_logits`."""
    texts = pinned.value
    probability = texts.logits[-1, : len(others)]
    _find_probabilities(others, own, probability)
    _follow_errors(words, 1 - probability[label])
    for text in range(len(words.shares) if len(words.shares) > 1 else 0):
        share, said = words.shares[text], (texts.logits[text], probability, label, 1.0)
        share.trust, share.variance, _ = _newton_step(share.trust, share.variance, *said)
    for text, column in enumerate(texts.columns):
        tokens = texts.tokens[texts.starts[text] : texts.starts[text + 1]]
        if len(tokens):
            _find_probabilities(others, texts.logits[text], probability)
            _learn_text(words, tokens, column, probability, label)


@inlined
def weight_in_mix(record: Record) -> float:
    """A little trust counts for less: any words earn that much when a class comes in bursts."""
    square = record.trust * record.trust
    return record.trust * square / (square + FIRST_TRUST * FIRST_TRUST)


@inlined
def judge_words(record: Record, logits: Floats, chances: Floats, truth: int, sign: float) -> None:
    """By what they said of an event's ranked classes, to which the mix gave these chances."""
    said = logits, chances, truth, sign
    record.trust, record.variance, size = _newton_step(record.trust, record.variance, *said)
    if size:
        record.effect = EFFECT_KEPT * record.effect + (1 - EFFECT_KEPT) * size


@inlined
def _newton_step(
    trust: float, variance: float, logits: Floats, chances: Floats, truth: int, sign: float
) -> tuple[float, float, float]:
    """On the log loss. Returns the new trust, its variance, and the size of the logits."""
    mean = squares = 0.0
    for label, chance in enumerate(chances):
        mean, squares = mean + chance * logits[label], squares + chance * logits[label] ** 2
    if squares > 0:
        slope = logits[truth] - mean
        # The slope's square keeps one surprise from deciding it.
        curvature = (max(squares - mean * mean, 0.0) + slope * slope) / 2
        variance /= 1 + variance * curvature
        trust = min(max(trust + sign * variance * slope, 0.0), MOST_TRUST)
        variance = min(variance + VARIANCE_ADDED, FIRST_VARIANCE)
    return trust, variance, float(np.sqrt(squares))


@inlined
def _find_probabilities(others: Floats, own: Floats, probability: Floats) -> None:
    for label in range(len(probability)):
        probability[label] = others[label] + own[label]
    softmax(probability, len(probability))


@inlined
def _learn_text(
    words: Words, tokens: Records, column: int, probability: Floats, label: int
) -> None:
    """The probabilities are used up."""
    weights, rivals, error = words.weights, words.rivals, 1 - probability[label]
    if error < LEAST_ERROR:
        return
    rivals[0].label, rivals[0].error, probability[label], count = label, error, 0.0, 1
    while count < len(rivals):
        rival = first_most(probability, len(probability))
        if probability[rival] < LEAST_ERROR:
            break
        rivals[count].label, rivals[count].error = rival, -probability[rival]
        probability[rival], count = 0.0, count + 1
    reach = 0.0  # how far a whole step would move a logit
    for token in tokens:
        updates = 0 if token.slot == NONE else weights.heads[token.slot].updates
        reach += _rate(updates) * token.size * token.size
    step = _implicit_step(rivals[:count], reach)
    for token in tokens:
        slot, is_free = take_slot(weights, token.key)
        if slot != NONE:
            head = weights.heads[slot]
            head.column, words.record.tokens = column & 255, words.record.tokens + is_free
            size = step * token.size * _rate(head.updates)
            for own in rivals[:count]:
                add_weight(weights, slot, own.label, size * own.error)
            head.updates = min(head.updates + 1, MOST_UPDATES)


@inlined
def _rate(updates: int) -> float:
    root = np.sqrt(1 + updates / FIRST_UPDATES)
    return float(FIRST_RATE / (root * np.sqrt(root)))


@inlined
def _implicit_step(rivals: Records, reach: float) -> float:
    """The part of a whole step that equals the part of the error that it leaves."""
    error, low, high = rivals[0].error, 0.0, 1.0
    for _ in range(HALVINGS):
        step, others = (low + high) / 2, error
        for rival in rivals[1:]:
            others += rival.error * (1 - exp(reach * step * rival.error))
        own = (1 - error + 1e-9) * exp(min(reach * step * error, 30.0))
        low, high = (low, step) if step * error * (others + own) > others else (step, high)
    return (low + high) / 2


@inlined
def _follow_errors(words: Words, error: float) -> None:
    """After a surge of them every token takes large steps again."""
    record = words.record
    record.labels += 1
    record.recent_error += (error - record.recent_error) / min(record.labels, RECENT)
    record.usual_error += (error - record.usual_error) / min(record.labels, USUAL)
    usual = record.usual_error
    if record.recent_error - usual > SURGE * np.sqrt((usual * (1 - usual) + 0.01) / (2 * RECENT)):
        record.labels, record.variance = 0, FIRST_VARIANCE
        for share in words.shares:
            share.variance = FIRST_VARIANCE
        for slot, head in enumerate(words.weights.heads):
            head.updates = min(head.updates, FIRST_UPDATES)
            for entry in words.weights.entries[slot, : head.used]:
                entry.weight = int(entry.weight / 2)
