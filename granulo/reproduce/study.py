"""The classifiers of the E-CFMM paper, and their scores on the data sets."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import precision_score, recall_score, roc_auc_score, roc_curve
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from granulo.models.arrays import Floats
from granulo.reproduce.datasets import Dataset, Split
from granulo.reproduce.published import Published

NETWORKS = ("FMM", "EFMM", "KNEFMM", "CFMM")
FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)

Maker = Callable[[int], Any]  # from a seed to an unfitted classifier


def _unseeded(kind: Callable[..., Any], *arguments: Any, **settings: Any) -> Maker:
    return lambda _: kind(*arguments, **settings)


def _forest(trees: int, seed: int) -> Any:
    return RandomForestClassifier(trees, random_state=seed)


def network(name: str, box_size: float) -> str:
    """Return its name among the `METHODS`."""
    return f"{name} θ={box_size}"


RIVALS: dict[str, Maker] = {
    "NB": _unseeded(GaussianNB),
    "KNN": _unseeded(KNeighborsClassifier),
    "SVM": _unseeded(SVC),
    "Forest": partial(_forest, 100),
}
VARIANTS: dict[str, Maker] = {
    "NB multinomial": _unseeded(MultinomialNB),
    "NB Bernoulli": _unseeded(BernoulliNB, binarize=0.5),
    **{f"KNN k={k}": _unseeded(KNeighborsClassifier, k) for k in (1, 3, 9)},
    **{f"SVM {shape}": _unseeded(SVC, kernel=shape) for shape in ("linear", "poly", "sigmoid")},
    **{f"Forest of {trees}": partial(_forest, trees) for trees in (10, 50)},
}
METHODS: dict[str, Maker] = {
    "E-CFMM": lambda seed: Published("ecfmm", seed=seed),
    "E-CFMM, no absorbing": lambda seed: Published("ecfmm", seed=seed, absorb=False),
    **{
        network(name, size): _unseeded(Published, name.lower(), box_size=size)
        for name in NETWORKS
        for size in (0.1, 0.3, 0.5, 0.55, 0.7, 0.9, 1)
    },
    **RIVALS,
    **VARIANTS,
}


class Outcome(NamedTuple):
    """It holds one method's scores on one split. Precision and recall are means over classes."""

    accuracy: float
    precision: float
    recall: float
    f_score: float
    boxes: float
    seconds: float  # of processor time, to train
    auc: float  # for two classes only, as is the curve
    true_positive_rates: Floats


class Study:
    """It runs a method on a data set when first asked. All methods get the same splits."""

    def __init__(self, datasets: list[Dataset], splits: int) -> None:
        self.datasets = datasets
        self.splits = splits
        self._splits = [[dataset.split(seed) for seed in range(splits)] for dataset in datasets]
        self._outcomes: dict[tuple[str, int], list[Outcome]] = {}

    def runs(self, method: str, dataset: int, measure: str = "accuracy") -> Floats:
        """Return a value for each split."""
        if (method, dataset) not in self._outcomes:
            self._outcomes[method, dataset] = [
                _evaluate(METHODS[method](seed), split)
                for seed, split in enumerate(self._splits[dataset])
            ]
        return np.array([getattr(outcome, measure) for outcome in self._outcomes[method, dataset]])

    def means(self, method: str, measure: str = "accuracy") -> Floats:
        """Return a value for each data set."""
        return np.array([self.runs(method, i, measure).mean() for i in range(len(self.datasets))])

    def warm_up(self) -> None:
        """Compile and import now, so that no training time includes that."""
        _evaluate(METHODS["E-CFMM"](0), self._splits[0][0])


def _evaluate(classifier: Any, split: Split) -> Outcome:
    started = time.process_time()
    classifier.fit(split.train, split.train_labels)
    seconds = time.process_time() - started
    boxes = classifier.model.learner.counts().held if isinstance(classifier, Published) else np.nan

    truth, guesses = split.test_labels, classifier.predict(split.test)
    precision, recall = (
        score(truth, guesses, labels=np.unique(truth), average="macro", zero_division=0)
        for score in (precision_score, recall_score)
    )
    f_score = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    accuracy = float(np.mean(guesses == truth))
    return Outcome(accuracy, precision, recall, f_score, boxes, seconds, *_roc(classifier, split))


def _roc(classifier: Any, split: Split) -> tuple[float, Floats]:
    truth = split.test_labels
    if not set(split.train_labels) == set(truth) == {0, 1}:
        return np.nan, np.full_like(FALSE_POSITIVE_RATES, np.nan)
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(split.test)
    else:
        scores = classifier.predict_proba(split.test)[:, 1]
    false_rates, true_rates, _ = roc_curve(truth, scores)
    return roc_auc_score(truth, scores), np.interp(FALSE_POSITIVE_RATES, false_rates, true_rates)
