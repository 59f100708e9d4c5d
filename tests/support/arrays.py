"""Running a model on plain arrays."""

import numpy as np

from granulo.models.arrays import Batch, Columns
from granulo.models.catalogue import KINDS
from granulo.models.model import create_model


def model_for(kind, columns, *, paper=False, **settings):
    model = create_model(kind, (KINDS[kind].settings.PAPER if paper else {}) | settings)
    model.open_columns(numbers(range(columns)))
    return model


def numbers(indices):
    return Columns(np.array(indices), np.zeros(len(indices), bool))


def feed(model, values, labels, *, high=None, classes=None):
    low, labels = np.array(values, float), np.array(labels, np.int64)
    high = low if high is None else np.array(high, float)
    return model.process(Batch(low, high, labels, classes or max(3, int(labels.max()) + 1)))


def blobs(events, columns=3, *, seed=0, drift=0.0):
    """Three Gaussian classes, six deviations apart, that all move by `drift` an event."""
    random = np.random.default_rng(seed)
    labels = np.concatenate([[0, 1, 2], random.integers(3, size=events - 3)])
    values = random.normal(size=(events, columns)) + drift * np.arange(events)[:, None]
    values[:, 0] += 6 * (labels == 1)
    values[:, -1] += 6 * (labels == 2)
    return values, labels


def copied_state(model):
    return {name: array.copy() for name, array in model.state().items()}
