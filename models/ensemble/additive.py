"""A logistic regression with a weight for each bin of each input.

Each weight has a variance, as in a diagonal Kalman filter, so a new merchant is learned in a few
labels and a well-known one holds still. A number's bins share what they learn with their
neighbours, so its effect is a smooth curve.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import softmax
from granulo.models.arrays import NONE, Bytes, Floats, Ints, Singles
from granulo.models.ensemble.binning import BINS, MISSING, Binning
from granulo.models.runtime.kernel import entry, inlined

NUMBER_VARIANCE, CATEGORY_VARIANCE, BIAS_VARIANCE = 0.2, 0.07, 0.3  # before any label
SHARED_BINS = 16  # how far away a number's bin still learns
FORGETTING = 1 / 20_000  # a variance's growth with each label, so that no weight ever freezes
USUAL_RATE = 0.01
LEAST_ERROR = 2e-3  # with less than this, an output is not worth a pass over the inputs

CORRELATION = np.maximum(1 - abs(np.arange(BINS) - np.arange(BINS)[:, None]) / SHARED_BINS, 0)
CORRELATION[MISSING] = CORRELATION[:, MISSING] = np.arange(BINS) == MISSING
CORRELATION = CORRELATION.astype(np.float32)


class Additive(NamedTuple):
    weight: Singles  # output by input by bin
    variance: Singles
    usual: Singles  # output by input: the mean weight, from which a reason's effect is counted
    bias: Floats  # by output: its mean and its variance

    @classmethod
    def empty(cls) -> "Additive":
        weight, variance = np.empty((2, 0, 0, BINS), np.float32)
        return cls(weight, variance, np.empty((0, 0), np.float32), np.empty((0, 2)))

    @classmethod
    def untrained(cls, outputs: int, binning: Binning) -> "Additive":
        weight = np.zeros((outputs, len(binning.feature), BINS), np.float32)
        variance = np.empty_like(weight)
        variance[:] = np.where(binning.is_category, CATEGORY_VARIANCE, NUMBER_VARIANCE)[:, None]
        bias = np.array([[0, BIAS_VARIANCE]]).repeat(outputs, axis=0)
        return cls(weight, variance, weight[..., 0].copy(), bias)

    def resized(self, outputs: int, binning: Binning) -> "Additive":
        if self.usual.shape == (outputs, len(binning.feature)):
            return self
        resized = Additive.untrained(outputs, binning)
        for name in self._fields:
            new, old = getattr(resized, name), getattr(self, name)
            kept = old[:outputs]
            new[tuple(map(slice, kept.shape))] = kept
        return resized

    def move_bins(self, sources: Ints) -> None:
        places = sources + BINS * np.arange(len(sources))[:, None]
        for plane in (*self.weight, *self.variance):
            plane[:] = plane.take(places)

    def doubt(self, part: float, binning: Binning) -> None:
        """Move each variance this part of the way back to where it started."""
        first = Additive.untrained(len(self.bias), binning)
        self.variance[:] += np.float32(part) * (first.variance - self.variance)
        self.bias[:, 1] += part * (BIAS_VARIANCE - self.bias[:, 1])

    def forget_category(self, input_id: int, place: int) -> None:
        self.weight[:, input_id, place], self.variance[:, input_id, place] = 0, CATEGORY_VARIANCE


@inlined
def add_weights(
    model: Additive, binning: Binning, bins: Bytes, scores: Floats, variances: Floats
) -> None:
    """Fill in each output's logit and its variance."""
    for output in range(len(scores)):
        score, variance = model.bias[output]
        for input_id, found in enumerate(bins):
            if binning.is_used[input_id]:
                score += model.weight[output, input_id, found]
                variance += model.variance[output, input_id, found]
        scores[output], variances[output] = score, variance


@inlined
def learn_additive(
    model: Additive,
    binning: Binning,
    bins: Bytes,
    variances: Floats,
    probability: Floats,
    label: int,
    replaced: int,
    weight: float,
) -> None:
    """With a label that is `replaced`, it takes the step that was missing from that one's."""
    for output in range(len(variances)):
        chance = probability[output + 1]
        error = (label == output + 1) - (chance if replaced == NONE else replaced == output + 1)
        if abs(error) < LEAST_ERROR and len(variances) > 1:
            continue
        curvature = weight * chance * (1 - chance)
        damping = 1 + curvature * variances[output]
        step, shrink = np.float32(weight * error / damping), np.float32(curvature / damping)
        shrink = shrink if replaced == NONE else np.float32(0)
        bias, variance = model.bias[output]
        model.bias[output, 0] = bias + variance * step
        model.bias[output, 1] = variance * (1 + FORGETTING - variance * shrink)
        for input_id, found in enumerate(bins):
            if binning.is_used[input_id]:
                weights, spread = model.weight[output, input_id], model.variance[output, input_id]
                model.usual[output, input_id] += USUAL_RATE * (
                    weights[found] - model.usual[output, input_id]
                )
                start, end = (found, found + 1) if binning.is_category[input_id] else (0, BINS)
                near = CORRELATION[found, start:end]
                _learn_bins(
                    weights[start:end], spread[start:end], near, spread[found], step, shrink
                )


@entry
def fit(
    model: Additive,
    binning: Binning,
    bins: Bytes,
    labels: NDArray[np.int16],
    weights: Singles,
    priors: Floats,
    work: Floats,
) -> None:
    """Learn events in order. `priors` has a logit for each class that it tells apart."""
    probability, variances = work[0], work[1, 1:]
    for row, label in enumerate(labels):
        if label < len(priors):
            probability[0] = 0.0
            add_weights(model, binning, bins[row], probability[1:], variances)
            for other, prior in enumerate(priors):
                probability[other] += prior
            softmax(probability, len(priors))
            learn_additive(
                model, binning, bins[row], variances, probability, label, NONE, weights[row]
            )


@inlined
def _learn_bins(
    weights: Singles,
    variances: Singles,
    near: Singles,
    found_variance: np.float32,
    step: np.float32,
    shrink: np.float32,
) -> None:
    for i in range(len(weights)):
        covariance = near[i] * min(variances[i], found_variance)
        weights[i] += covariance * step
        change = covariance * (np.float32(FORGETTING) - covariance * shrink)
        variances[i] = min(variances[i] + change, np.float32(NUMBER_VARIANCE))


@inlined
def credit_inputs(
    model: Additive, bins: Bytes, output: int, factor: float, effects: Floats
) -> None:
    for input_id, found in enumerate(bins):
        effects[input_id] += factor * (
            model.weight[output, input_id, found] - model.usual[output, input_id]
        )
