"""The ensemble's settings. None needs tuning to a stream."""

from granulo.models.settings import Budget, LearnerSettings


class EnsembleSettings(LearnerSettings):
    budget: Budget = 640  # granules, over all members; past it, the weakest gives way
    self_label: bool = True  # learn from unlabelled events, where that is safe
    forget_on_drift: bool = True  # drop older granules when the error rate jumps
