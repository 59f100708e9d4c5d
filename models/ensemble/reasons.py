"""The features and the words that did most for a prediction."""

from granulo.models.arithmetic import first_most
from granulo.models.arrays import NONE, Records
from granulo.models.ensemble.additive import credit_inputs
from granulo.models.ensemble.granular.credit import credit_columns
from granulo.models.ensemble.mix import (
    ADDITIVE,
    GRANULES,
    TREES,
)
from granulo.models.ensemble.parts import Parts, Work, known_classes
from granulo.models.ensemble.shares import (
    MOST_OUTPUTS,
)
from granulo.models.ensemble.trees.forest import credit_splits
from granulo.models.ensemble.words.member import credit_words
from granulo.models.ensemble.words.tokens import Texts
from granulo.models.forecasts import WORDS, Request
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import inlined
from granulo.models.runtime.pinning import Pinned

LEAST_EFFECT = 1e-3
LEAST_EFFECT_SHARE = 0.2  # of the first reason's, below which one is mostly noise


@inlined
def explain(
    parts: Parts,
    work: Work,
    request: Request,
    sample: Sample,
    texts: Pinned[Texts],
    label: int,
    reasons: Records,
) -> None:
    """What favoured a class over the commonest, or the commonest over the next likeliest."""
    known, table, effects, by_input = (
        known_classes(parts),
        parts.tabular,
        work.by_feature,
        work.by_input,
    )
    rival = first_most(parts.shares.labels, known)
    if rival == label:
        if not request.explains_commonest:
            return
        work.probability[label] = -1.0
        rival = first_most(work.probability, known)
    effects[:], by_input[:] = 0.0, 0.0
    for side, sign in ((label, 1.0), (rival, -1.0)):
        if 0 < side <= MOST_OUTPUTS and work.weights[ADDITIVE] > 0:
            credit_inputs(
                table.additive, work.bins, side - 1, sign * work.weights[ADDITIVE], by_input
            )
        if 0 < side <= MOST_OUTPUTS and work.weights[TREES] > 0:
            credit_splits(table.forest, work.leaves, side - 1, sign * work.weights[TREES], by_input)
    if work.weights[GRANULES] > 0:
        logits = work.logits[GRANULES]
        lead = work.weights[GRANULES] * (logits[label] - logits[rival])
        credit_columns(parts.granular, work.granular, label, rival, lead, work.by_column)
        for column, effect in enumerate(work.by_column):
            by_input[column] += effect
    for input_id, effect in enumerate(by_input):
        effects[table.binning.feature[input_id]] += effect
    words = texts.value.words[: texts.value.found.words]
    if len(words):
        credit_words(parts.words, texts, label, rival, work.weights[WORDS])
    for reason in reasons[: len(effects) + len(words)]:
        feature, word = first_most(effects, len(effects)), NONE
        value, effect = sample.middle[feature], effects[feature]
        for position, own in enumerate(words):
            if own.effect > effect:
                feature, value, effect, word = own.column, own.value, own.effect, position
        if effect < max(LEAST_EFFECT, LEAST_EFFECT_SHARE * reasons[0].effect):
            return
        reason.feature, reason.value, reason.effect, effects[feature] = feature, value, effect, 0.0
        if word != NONE:
            words[word].effect = 0.0
