"""Noticing that the model's own predictions decide which labels come."""

from collections.abc import Iterator

from granulo.models.arithmetic import log
from granulo.models.runtime.kernel import inlined
from granulo.pipeline.labels.supply import LabelSupply
from granulo.pipeline.scoring.scores import Confusion
from granulo.pipeline.settings import ProcessorSettings

TELLING_ERRORS, MOST_RIGHT = 50, 0.02  # labels of predictions, and the share that they confirm
LEAST_CONFIRMED = 20  # flagged events that have had a label, before the lack of one means anything
# A CUSUM test, of whether flagged events get this part of the labels that the model expects.
PART, THRESHOLD, MOST_SURE = 0.1, 25.0, 0.8

ONLY_ERRORS = (
    "Of the last {:,} labels, {:,} agreed with the prediction, and most events get none. If labels "
    "come only for wrong predictions, set labels.accept_predictions and labels.wait. Until then, "
    "the accuracy is not the true one."
)
BLOCKED = (
    "Events that the model flags have stopped getting labels, and are learned as the default. If "
    "you block them, their outcomes can't be known, and the model will unlearn what it caught. "
    "Set decision.blocks, or send them a label that is listed in labels.unknown."
)


def may_block_untold(settings: ProcessorSettings) -> bool:
    is_told = settings.labels.unknown or (settings.decision and settings.decision.blocks)
    return settings.labels.default is not None and not is_told


def review_blocks(supply: LabelSupply) -> Iterator[tuple[str, str]]:
    """Give the problem, if it has just been found."""
    is_blocked = supply.unconfirmed > (0 if supply.has_told_of_blocks else THRESHOLD)
    if is_blocked and not supply.has_told_of_blocks:
        yield "blocked", BLOCKED
    supply.has_told_of_blocks = is_blocked


def review_errors(supply: LabelSupply, recent: Confusion, now: int) -> Iterator[tuple[str, str]]:
    """The same. `recent` is the published model's."""
    scored, right = recent.scored(), recent.correct()
    are_few = 10 * supply.labels < 9 * (now - supply.since) and not supply.has_told_of_errors
    if scored >= TELLING_ERRORS and right <= MOST_RIGHT * scored and are_few:
        supply.has_told_of_errors = True
        yield "only_errors", ONLY_ERRORS.format(scored, right)


@inlined
def note_flagged(supply: LabelSupply, probability: float, is_silent: bool) -> None:
    """Call this when the wait ends for an event that was not predicted as the default."""
    supply.confirmed += not is_silent
    if supply.confirmed >= LEAST_CONFIRMED and probability > 0:
        chance = min(probability, MOST_SURE)
        ratio = (1 - PART * chance) / (1 - chance) if is_silent else PART
        supply.unconfirmed = min(max(supply.unconfirmed + log(ratio), 0.0), 2 * THRESHOLD)
