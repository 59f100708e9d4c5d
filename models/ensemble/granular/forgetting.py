"""When to forget: a CUSUM test of the ensemble's own errors.

It sees only large jumps. Granules follow anything gentler by themselves.
"""

from dataclasses import dataclass

from granulo.models.cusum import add_evidence, evidence_of_rise
from granulo.models.runtime.kernel import kernel

THRESHOLD = 15.0  # of the log likelihood ratio
ERROR_RATE_MEMORY = 500  # labels
LEAST_ERROR_RATE = 0.01  # or a few mistakes after a perfect run would be enough
RISE = 0.5  # the share of right answers that have turned wrong in a jump


@dataclass
class ErrorJump:
    labels: int = 0
    error_rate: float = 0.0
    evidence: float = 0.0


@kernel
def error_jumped(jump: ErrorJump, wrong: bool) -> bool:
    jump.labels += 1
    jump.error_rate += (wrong - jump.error_rate) / min(jump.labels, ERROR_RATE_MEMORY)
    usual = max(jump.error_rate, LEAST_ERROR_RATE)
    jump.evidence = add_evidence(jump.evidence, evidence_of_rise(usual, RISE, wrong))
    if jump.evidence <= THRESHOLD:
        return False
    jump.labels, jump.error_rate, jump.evidence = 0, 0.0, 0.0
    return True
