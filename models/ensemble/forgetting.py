"""When to forget: a CUSUM test of the error rate `p` against `(1 + p) / 2`.

It sees only large jumps. Granules follow anything gentler by themselves.
"""

from dataclasses import dataclass

from granulo.models.arithmetic import log
from granulo.models.kernel import kernel

THRESHOLD = 15.0  # of the log likelihood ratio
ERROR_RATE_MEMORY = 500  # labels
LEAST_ERROR_RATE = 0.01  # or a few mistakes after a perfect run would be enough
LOG_HALF = -0.693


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
    change = log((1 + usual) / (2 * usual)) if wrong else LOG_HALF
    jump.evidence = max(jump.evidence + change, 0.0)
    if jump.evidence <= THRESHOLD:
        return False
    jump.labels, jump.error_rate, jump.evidence = 0, 0.0, 0.0
    return True
