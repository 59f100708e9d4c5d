"""Running a model on plain arrays."""

import numpy as np

from granulo.models.arrays import Batch, Columns
from granulo.models.catalogue import KINDS
from granulo.models.model import Model
from granulo.models.state import StoredState


class InspectedModel(Model):
    def state(self):
        return self.preprocessor.state() | self.learner.state()

    def restore(self, arrays, classes=3):
        self.preprocessor.restore(StoredState(arrays, classes))
        self.learner.restore(StoredState(arrays, classes))

    def rules(self):
        return sorted(self.learner.rules(), key=lambda rule: -rule.strength)

    def counts(self):
        return self.learner.counts()

    def most_bytes(self, columns, classes):
        fixed = sum(part.most_bytes(columns, classes) for part in (self.preprocessor, self.learner))
        has_history = hasattr(self.learner, "history_bytes")
        return fixed + (self.learner.history_bytes(2**20, classes) if has_history else 0)


def model_for(kind, columns, *, paper=False, **settings):
    return InspectedModel(kind, columns, (KINDS[kind].settings.PAPER if paper else {}) | settings)


def numbers(indices):
    return Columns.numbers(np.array(indices))


def categories(indices):
    return numbers(indices)._replace(is_category=np.ones(len(indices), bool))


def indicators(indices):
    return numbers(indices)._replace(indicator=np.ones(len(indices), bool))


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
