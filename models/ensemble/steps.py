"""Predicting one event with all the members, and learning it."""

import numpy as np

from granulo.models.arithmetic import softmax
from granulo.models.arrays import NONE, Decisions, Floats, Records
from granulo.models.ensemble import tabular
from granulo.models.ensemble.additive import add_weights, learn_additive
from granulo.models.ensemble.binning import find_bins
from granulo.models.ensemble.blend import (
    blend_probabilities,
    learn_blend,
    note_leads,
    own_share,
    spread_answer,
)
from granulo.models.ensemble.blind_spots import band_of, note_outcome, spare_oldest, stand_in
from granulo.models.ensemble.corrections import note_change, note_correction, note_mix
from granulo.models.ensemble.decision import decide
from granulo.models.ensemble.granular import steps as granular
from granulo.models.ensemble.granular.neighbours import deciding
from granulo.models.ensemble.inflation import learn_inflation
from granulo.models.ensemble.judging import judge
from granulo.models.ensemble.mix import (
    ADDITIVE,
    GRANULES,
    TREES,
    member_weights,
    mix_logits,
    note_ranks,
)
from granulo.models.ensemble.parts import Parts, Prepared, Work, known_classes
from granulo.models.ensemble.reasons import explain
from granulo.models.ensemble.resting import review_members
from granulo.models.ensemble.shares import (
    Shares,
    count_label,
    outputs_for,
    uncount_label,
)
from granulo.models.ensemble.trees.forest import add_trees
from granulo.models.ensemble.watch import has_drifted
from granulo.models.ensemble.window import WEIGHT_KEPT, add_row, admission, find_row
from granulo.models.ensemble.words.member import find_logits, learn_words, weight_in_mix
from granulo.models.ensemble.words.tokens import Texts
from granulo.models.entities.scores import EarlierScores, note_scores, recall_scores
from granulo.models.forecasts import MEMBERS, VOICES, WORDS, Forecasts, Request
from granulo.models.preprocessing import Sample, ScaledBatch, sample_at
from granulo.models.runtime.kernel import entry, inlined
from granulo.models.runtime.pinning import Pinned

FEW_LABELS = 10  # of a class; granules learn these even while they rest


@entry
def until_upkeep(
    prepared: Pinned[Prepared],
    batch: ScaledBatch,
    request: Request,
    start: int,
    decisions: Decisions,
    forecasts: Forecasts,
    scores: Pinned[EarlierScores],
    texts: Pinned[Texts],
) -> int:
    """Returns the row after the one that made upkeep due, or NONE when the batch is done."""
    parts, work = prepared.value
    is_awake, misled = parts.rest.is_awake, parts.corrections.pending
    for row in range(start, len(batch.labels)):
        sample, origin, known = sample_at(batch, row), forecasts.origin[row], known_classes(parts)
        label, replaced = sample.label, sample.replaced
        recall_scores(scores.value, batch, row)
        ranks, answer = forecasts.ranks[row], forecasts.incumbent[row if origin == NONE else origin]
        has_answer = len(answer) > 0 and answer[0].label != NONE
        has_granules = is_awake[GRANULES] or (
            label >= 0 and parts.shares.labels[label] < FEW_LABELS
        )
        guess = granular.predict(parts.granular, work.granular, sample) if has_granules else NONE
        _find_logits(parts, work, sample)
        if len(texts.value.columns):
            find_logits(parts.words, texts, row, work.logits[WORDS])
        if origin != NONE:
            for rank in range(len(ranks)):
                ranks[rank] = forecasts.ranks[origin, rank]
        elif has_answer or (known and not forecasts.abstains[row]):
            classes, is_empty = batch.classes if has_answer else known, forecasts.is_empty[row]
            answer = answer[: has_answer * len(answer)]
            unknown = _forecast(parts, work, answer, classes, is_empty, ranks)
            note_scores(scores.value, row, work.probability[:classes])
            predicted = decide(request, parts.chances, work.probability[:classes], unknown)
            if predicted != NONE:
                # Even the only class so far is not certain.
                most = 1.0 if has_answer else 1 - 1 / (parts.shares.total[0] + 2)
                decisions.label[row] = predicted
                decisions.probability[row] = min(work.probability[predicted], most)
            if 0 <= predicted < known and is_awake[GRANULES] and not is_empty:
                granules = parts.granular.tiers.granules
                decisions.granule[row] = deciding(granules, work.granular.found, predicted)
            if 0 <= predicted < known and known > 1 and request.explains_others:
                explain(parts, work, request, sample, texts, predicted, forecasts.reasons[row])

        if forecasts.is_unknown[row] and known > 1:
            _stand_in(parts, work, known, forecasts.number[row])
        is_correction = 0 <= replaced < known
        is_burst = is_correction and _correct(parts, work, sample, known, forecasts.number[row])
        if has_granules:
            granular.learn(parts.granular, work.granular, sample, guess, is_burst)
        if label >= 0:
            learn_inflation(parts.inflation, answer, label, replaced, known)
        if 0 <= label < known_classes(parts) and texts.value.found.tokens:
            _teach_words(parts, work, texts, label)
        if label >= 0 and not is_burst:
            for truth, sign in ((label, 1.0), (replaced, -1.0)):
                if truth != NONE and not 0 < forecasts.number[row] <= misled.misled_to:
                    judged = parts.mix, parts.rest, parts.words.record, parts.shares
                    judge(*judged, ranks, truth, sign, work.judging)
                    learn_blend(parts.blend, ranks, truth, sign)
            _learn(parts, work, sample, replaced if is_correction else NONE, known)
            review_members(parts.rest, parts.mix.weight, parts.tabular)
        if label >= 0 and tabular.is_due(parts.tabular.schedule, is_awake[TREES]):
            return row + 1
        if label >= 0 and parts.words.record.tokens > parts.words.most_tokens:
            return row + 1
    return NONE


@inlined
def _find_logits(parts: Parts, work: Work, sample: Sample) -> None:
    known, table, is_awake, logits = (
        known_classes(parts),
        parts.tabular,
        parts.rest.is_awake,
        work.logits,
    )
    end = outputs_for(known) + 1
    find_bins(table.binning, sample.middle, work.bins)
    for label in range(known):
        lead = work.granular.scores[label] - max(parts.shares.logit[label], 0.0)
        logits[ADDITIVE, label] = logits[TREES, label] = 0.0
        logits[GRANULES, label] = lead if is_awake[GRANULES] else 0.0
    if is_awake[ADDITIVE]:
        add_weights(
            table.additive, table.binning, work.bins, logits[ADDITIVE, 1:end], work.variances
        )
    if is_awake[TREES]:
        add_trees(table.forest, work.bins, work.leaves, logits[TREES, 1:end])


@inlined
def _forecast(
    parts: Parts, work: Work, answer: Records, classes: int, is_empty: bool, ranks: Records
) -> float:
    """Leaves each class's probability in `work`, and returns that of classes with no name yet."""
    probability, is_awake = work.probability[:classes], parts.rest.is_awake
    member_weights(parts.mix, is_awake, work.weights)
    if is_awake[TREES]:
        band = band_of(work.logits[TREES, 1 : outputs_for(known_classes(parts)) + 1])
        blind = parts.tabular.blind.share[band]
        for member in range(MEMBERS):
            alone = parts.mix.sharpness[0] * (member == TREES)
            work.weights[member] += blind * (alone - work.weights[member])
    if is_awake[GRANULES] and granular.is_self_labelling(parts.granular):
        work.weights[:GRANULES], work.weights[GRANULES] = 0.0, 1.0
    work.weights[WORDS] = weight_in_mix(parts.words.record)
    if is_empty:  # which leaves the classes' shares
        work.weights[:] = 0.0
    own = work.own[:classes] if len(answer) else probability
    theirs, known = work.incumbent[:classes], known_classes(parts)
    own[known:], learned, share, unknown = 0.0, 0, 1.0, 0.0
    if known:
        learned = mix_logits(parts.mix, work.weights, work.logits, parts.shares, own[:known])
    if len(answer):
        share = own_share(parts.blend) if learned > 1 else 0.0
        unknown = spread_answer(answer, parts.inflation, parts.shares, own, theirs)
        blend_probabilities(share, own, theirs, probability)
        for member in range(VOICES):
            work.weights[member] *= share
    note_ranks(probability, work.logits, is_awake, ranks)
    if len(answer) and learned > 1:
        note_leads(own, theirs, ranks)
    return 0.0 if learned > 1 else unknown


@inlined
def _learn(parts: Parts, work: Work, sample: Sample, replaced: int, known: int) -> None:
    """What the additive model and the trees learn. `known` is from before this label."""
    table, shares, label, probability = parts.tabular, parts.shares, sample.label, work.probability
    end, surprise, is_awake = outputs_for(known) + 1, 1.0, parts.rest.is_awake
    is_known = label < end and shares.logit[label] > -np.inf
    if is_known and is_awake[ADDITIVE]:
        _own_probabilities(shares, work.logits[ADDITIVE], probability[:end])
        variances = work.variances[: end - 1]
        learn_additive(
            table.additive, table.binning, work.bins, variances, probability, label, replaced, 1.0
        )
    if is_known and is_awake[TREES]:
        _own_probabilities(shares, work.logits[TREES], probability[:end])
        note_outcome(table.blind, band_of(work.logits[TREES, 1:end]), False)
    if is_known and (is_awake[ADDITIVE] or is_awake[TREES]):
        surprise, logits = (
            1 - probability[label],
            work.logits[TREES if is_awake[TREES] else ADDITIVE],
        )
        drifted = has_drifted(table.watch, table.elsewhere, logits[:end], shares, label)
        table.schedule.has_drifted = drifted and parts.granular.settings.forget_on_drift
    if replaced != NONE:  # the window and the shares have had it
        return
    count_label(shares, label)
    weight = admission(table.window, shares.labels[label] / shares.total[0], surprise)
    if weight:
        row = _add_row(parts, work, sample, known)
        table.window.label[row], table.window.weight[row] = label, weight
    tabular.note_label(table.schedule, label)


@inlined
def _teach_words(parts: Parts, work: Work, texts: Pinned[Texts], label: int) -> None:
    """A class's first label counts as if it had had half of one."""
    others = work.probability[: known_classes(parts)]
    member_weights(parts.mix, parts.rest.is_awake, work.weights)
    for own in range(len(others)):
        others[own] = max(parts.shares.logit[own], -1.0)
        for member in range(MEMBERS):
            others[own] += work.weights[member] * work.logits[member, own]
    learn_words(parts.words, texts, others, work.logits[WORDS], label)


@inlined
def _stand_in(parts: Parts, work: Work, known: int, number: int) -> None:
    """An event whose outcome is unknown still counts in the shares and the drift test.

    Without those that are blocked, the rare class would seem to have dwindled, and changed.
    """
    table, end = parts.tabular, outputs_for(known) + 1
    if not parts.rest.is_awake[TREES]:
        parts.rest.until[TREES] = 0  # so that they wake
        return
    logits = work.logits[TREES, :end]
    _own_probabilities(parts.shares, logits, work.probability[:end])
    label = stand_in(work.probability[:end], number)
    note_outcome(table.blind, band_of(logits[1:]), True)
    has_drifted(table.watch, table.elsewhere, logits, parts.shares, label)
    count_label(parts.shares, label)


@inlined
def _correct(parts: Parts, work: Work, sample: Sample, known: int, event: int) -> bool:
    """Put the window and the shares right. Returns whether the correction is part of a burst."""
    table, window, shares = parts.tabular, parts.tabular.window, parts.shares
    label, replaced, pending = sample.label, sample.replaced, parts.corrections.pending
    row = find_row(window, table.binning, sample.middle, work.bins, replaced)
    if row == NONE and window.cursor.offered <= window.cursor.rows:
        return True  # it has all that was learned, so this model came after the event
    is_burst = note_correction(pending, window, row, event)
    if row == NONE:
        row = _add_row(parts, work, sample, known)
    # A sampled row stood for others like it, which get their own corrections.
    window.weight[row] = WEIGHT_KEPT[window.doubts[row]]
    window.label[row], window.replaced[row] = label, replaced
    uncount_label(shares, replaced)
    count_label(shares, label)
    if is_burst:
        table.schedule.needs_refit = note_change(
            parts.corrections, shares, replaced, label, table.schedule.labels, known
        )
    return is_burst


@inlined
def _add_row(parts: Parts, work: Work, sample: Sample, known: int) -> int:
    table, scores = parts.tabular, work.logits[TREES, 1 : outputs_for(known) + 1]
    spare_oldest(table.blind, table.window)
    note_mix(parts.corrections, parts.mix, table.window.cursor.added)
    return add_row(table.window, table.binning, sample.middle, work.bins, scores)


@inlined
def _own_probabilities(shares: Shares, logits: Floats, probability: Floats) -> None:
    for label in range(len(probability)):
        probability[label] = shares.logit[label] + logits[label]
    softmax(probability, len(probability))
