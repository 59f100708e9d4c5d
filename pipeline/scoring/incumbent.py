"""The answers of the user's own model, made fit to be scored like those of any other."""

from collections.abc import Collection, Mapping

import numpy as np

from granulo.models.arrays import ABSENT, NONE, Floats, Ints, Records
from granulo.models.ensemble.blend import stated_probability
from granulo.models.forecasts import MOST_RANKS
from granulo.models.runtime.kernel import brief_entry, kernel


@brief_entry
def complete_answers(ranks: Records, classes: int, guesses: Ints, confidences: Floats) -> None:
    """Fill in its likeliest classes. `{"fraud": 0.07}` predicts the other class, at 0.93.

    This is done again when the label comes, so that class need not have been known at first.
    """
    for row, answer in enumerate(ranks):
        named, rest = 0, 1.0
        while named < len(answer) and answer[named].label != NONE:
            rest -= stated_probability(answer[named].probability)
            named += 1
        if not named:
            guesses[row], confidences[row] = ABSENT, np.nan
            continue
        guess, confidence = int(answer[0].label), stated_probability(answer[0].probability)
        if named < len(answer) and not np.isnan(answer[0].probability):
            answer[named].label = _first_unnamed(answer[:named])
            answer[named].probability = rest = max(rest, 0.0) / (classes - named)
            if rest > confidence:
                guess, confidence = answer[named].label, rest
        elif named == classes and rest > confidence:
            guess, confidence = NONE, np.nan
        guesses[row], confidences[row] = guess, confidence


@kernel
def _first_unnamed(answer: Records) -> int:
    for label in range(len(answer)):
        is_named = False
        for rank in answer:
            is_named |= rank.label == label
        if not is_named:
            return label
    return len(answer)


def likeliest(
    answer: Mapping[str, float], classes: Collection[str], most_classes: int
) -> list[tuple[str, float]]:
    """Only a few classes come from it alone, so that a broken one leaves room for the labels'."""
    room, kept = min(MOST_RANKS, most_classes) - len(classes), []
    for name, chance in sorted(answer.items(), key=lambda named: (-named[1], named[0])):
        if name in classes or (room := room - 1) >= 0:
            kept.append((name, chance))
    return kept
