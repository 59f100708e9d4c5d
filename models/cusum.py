"""Page's CUSUM test (1954): the evidence for a change adds up, and never falls below 0."""

from granulo.models.arithmetic import log
from granulo.models.runtime.kernel import inlined


@inlined
def add_evidence(evidence: float, more: float) -> float:
    return max(evidence + more, 0.0)


@inlined
def evidence_of_rise(usual: float, rise: float, is_error: bool) -> float:
    """One prediction's log-likelihood ratio, for a share `rise` of right answers turning wrong."""
    return log(1 + rise * (1 - usual) / usual) if is_error else log(1 - rise)
