"""What the ensemble's kernels are given: all that it has learned, and space to work in."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Bytes, Floats
from granulo.models.ensemble import tabular
from granulo.models.ensemble.blend import (
    Blend,
)
from granulo.models.ensemble.corrections import Corrections
from granulo.models.ensemble.decision import RecentChances
from granulo.models.ensemble.granular import steps as granular
from granulo.models.ensemble.granular.steps import Work as GranularWork
from granulo.models.ensemble.inflation import Inflation
from granulo.models.ensemble.judging import JudgingWork
from granulo.models.ensemble.mix import (
    Mix,
)
from granulo.models.ensemble.resting import Rest
from granulo.models.ensemble.shares import (
    Shares,
)
from granulo.models.ensemble.trees.forest import MOST_TREES
from granulo.models.ensemble.words.member import Words
from granulo.models.forecasts import VOICES
from granulo.models.runtime.kernel import inlined


class Parts(NamedTuple):
    granular: granular.Parts
    tabular: tabular.Parts
    shares: Shares
    mix: Mix
    blend: Blend
    rest: Rest
    chances: RecentChances
    corrections: Corrections
    inflation: Inflation
    words: Words


class Work(NamedTuple):
    """Working space. Learning an event reads what predicting it left here."""

    granular: GranularWork
    bins: Bytes  # by input
    leaves: Bytes  # by tree
    logits: Floats  # member by class, counted from the logits of the classes' shares
    variances: Floats  # of the additive model's outputs
    probability: Floats  # these three by class
    own: Floats
    incumbent: Floats
    weights: Floats  # by member
    judging: JudgingWork
    by_input: Floats  # these three are effects
    by_column: Floats
    by_feature: Floats

    @classmethod
    def blank(cls, granular_work: GranularWork) -> "Work":
        classes, columns = len(granular_work.scores), len(granular_work.point.middle)
        return cls(
            granular_work,
            np.empty(columns, np.uint8),
            np.empty(MOST_TREES, np.uint8),
            np.zeros((VOICES, classes)),
            np.empty(classes),
            np.empty(classes),
            np.empty(classes),
            np.empty(classes),
            np.zeros(VOICES),
            JudgingWork.blank(),
            np.empty(columns),
            np.empty(columns),
            np.empty(columns),
        )


class Prepared(NamedTuple):
    parts: Parts
    work: Work


@inlined
def known_classes(parts: Parts) -> int:
    return parts.granular.progress.classes
