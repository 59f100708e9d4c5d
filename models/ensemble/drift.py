"""When to forget: a CUSUM test of the error rate `p` against `(1 + p) / 2`.

It sees only large jumps. Granules follow anything gentler by themselves.
"""

from dataclasses import dataclass

from models.arithmetic import log
from models.kernel import kernel

THRESHOLD = 15.0  # of the log likelihood ratio
ERROR_RATE_MEMORY = 500  # labels
LEAST_ERROR_RATE = 0.01  # or a few mistakes after a perfect run would be enough
LOG_HALF = -0.693


@dataclass
class ErrorWatch:
    labels: int = 0
    error_rate: float = 0.0
    evidence: float = 0.0


@kernel
def error_jumped(watch: ErrorWatch, wrong: bool) -> bool:
    watch.labels += 1
    watch.error_rate += (wrong - watch.error_rate) / min(watch.labels, ERROR_RATE_MEMORY)
    usual = max(watch.error_rate, LEAST_ERROR_RATE)
    change = log((1 + usual) / (2 * usual)) if wrong else LOG_HALF
    watch.evidence = max(watch.evidence + change, 0.0)
    if watch.evidence <= THRESHOLD:
        return False
    watch.labels, watch.error_rate, watch.evidence = 0, 0.0, 0.0
    return True
