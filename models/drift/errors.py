"""A rise in the error rate: Page's CUSUM test, against a modest rise and against a collapse.

The test supposes that errors are independent. Where they come in bursts, as on a rainy day, the
evidence is divided by how much more their counts vary than independent ones would.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Floats
from granulo.models.cusum import add_evidence, evidence_of_rise
from granulo.models.runtime.kernel import inlined, shared

RISES = (0.15, 0.5)  # the share of right answers that each test supposes to have turned wrong
ALARM_EVIDENCE = 12.0  # a log-likelihood ratio; false alarms are about e^12 events apart, or more
USUAL_RATE = 0.002
RECENT_RATE = 0.02
LEAST_ERROR = 0.005  # so that a few errors after a perfect run are no alarm
BLOCK_EVENTS, BLOCK_MEMORY, PRIOR_BLOCKS = 32, 100, 10
MOST_SURPRISE = 6.0  # times the dispersion, so that a drift hardly raises it


class ErrorDetector(NamedTuple):
    """A row per model, and for the evidence and its run a column per test."""

    age: Floats  # scored events since the last alarm
    usual: Floats
    recent: Floats
    evidence: Floats
    run_length: Floats  # since the evidence was last zero
    run_errors: Floats
    scored: Floats  # these four outlast an alarm
    block_errors: Floats
    last_block_errors: Floats
    overdispersion: Floats  # 0 for independent errors

    @classmethod
    def empty(cls, models: int) -> "ErrorDetector":
        age, usual, recent = np.zeros((3, models))
        evidence, run_length, run_errors = np.zeros((3, models, len(RISES)))
        return cls(age, usual, recent, evidence, run_length, run_errors, *np.zeros((4, models)))

    def change(self, model: int) -> tuple[float, float] | None:
        """The error rate before and after, as far as the evidence goes."""
        if not self.age[model]:
            return None
        test = int(self.evidence[model].argmax())
        if self.evidence[model, test] <= ALARM_EVIDENCE:
            return float(self.usual[model]), float(self.recent[model])
        length = self.run_length[model, test]
        after = self.run_errors[model, test] / length
        # Take the run back out of the usual rate, which has been learning from it.
        weight = min(max(length / self.age[model], 1 - (1 - USUAL_RATE) ** length), 0.9)
        return max(float((self.usual[model] - weight * after) / (1 - weight)), 0.0), float(after)

    def restart(self, model: int) -> None:
        for array in self[:6]:
            array[model] = 0


@shared
def has_alarm(detector: ErrorDetector, model: int) -> bool:
    return bool(max(detector.evidence[model, 0], detector.evidence[model, 1]) > ALARM_EVIDENCE)


@inlined
def observe_error(detector: ErrorDetector, model: int, is_error: bool) -> None:
    detector.age[model] += 1
    age = detector.age[model]
    # A young estimate may be too low, which would pass for a rise.
    margin = 1 / age + np.sqrt(detector.usual[model] / age)
    usual = min(max(detector.usual[model] + margin, LEAST_ERROR), 1.0)
    dispersion = 1 + max(detector.overdispersion[model], 0.0)
    for test, rise in enumerate(RISES):
        more = evidence_of_rise(usual, rise, is_error) / dispersion
        evidence = add_evidence(detector.evidence[model, test], more)
        detector.evidence[model, test] = evidence
        detector.run_length[model, test] = detector.run_length[model, test] + 1 if evidence else 0
        detector.run_errors[model, test] = (
            detector.run_errors[model, test] + is_error if evidence else 0
        )
    detector.usual[model] += max(1 / age, USUAL_RATE) * (is_error - detector.usual[model])
    detector.recent[model] += max(1 / age, RECENT_RATE) * (is_error - detector.recent[model])
    _measure_dispersion(detector, model, is_error, dispersion)


@inlined
def _measure_dispersion(
    detector: ErrorDetector, model: int, is_error: bool, dispersion: float
) -> None:
    """From the steps between successive blocks, in which a lasting change shows only once."""
    detector.scored[model] += 1
    detector.block_errors[model] += is_error
    if detector.scored[model] % BLOCK_EVENTS == 0:
        now, last = detector.block_errors[model], detector.last_block_errors[model]
        variance = (now + last) * (1 - (now + last) / (2 * BLOCK_EVENTS))
        surprise = min((now - last) ** 2 / max(variance, 1.0), MOST_SURPRISE * dispersion)
        blocks = min(PRIOR_BLOCKS + detector.scored[model] / BLOCK_EVENTS, BLOCK_MEMORY)
        detector.overdispersion[model] += (surprise - 1 - detector.overdispersion[model]) / blocks
        detector.block_errors[model], detector.last_block_errors[model] = 0, now
