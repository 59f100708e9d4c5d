"""Noticing that the additive model and the trees no longer tell the classes apart as they did.

An event's lead is how much higher its class's logit is than on other classes' events. A CUSUM test
looks for a fall in it. The commonest class gives no evidence, so neither a burst of a rare class
nor a stretch without it raises an alarm, though both change every model's loss.

Leads may also swing together, with the time of day or the weather. The test allows for as much of
that as the stream has shown, by the variance of their running mean.
"""

from dataclasses import dataclass

from granulo.models.arithmetic import first_most
from granulo.models.arrays import Floats
from granulo.models.cusum import add_evidence
from granulo.models.ensemble.shares import Shares
from granulo.models.runtime.kernel import inlined

LOGIT_RATE = 1 / 300
WARM_UP, LEAD_MEMORY = 50, 2000  # leads
LEAST_LEAD = 0.2  # one this small comes and goes, and there is little to lose with it
FALL = 0.6  # the share of the usual lead whose loss it looks for
THRESHOLD = 10.0  # of the log likelihood ratio
# Errors come in runs, which the test doesn't allow for. So a lead of 0 adds no more evidence than
# this for each label of the stream, nor than the second for each label that counts.
MOST_STEP, MOST_RARE_STEP = 0.04, 0.5
SWING_MEMORY = 30  # leads
USUAL_SWING = 3.0  # times the variance, which learning itself brings about
MOST_SWING = 4.0  # times the variance, so that a drift itself raises that only slowly
KEPT_AT_ALARM = 0.85  # of the usual lead, so that alarms go on while little is regained


@dataclass
class Watch:
    leads: int = 0
    lead: float = 0.0  # these two are the usual ones
    variance: float = 0.0
    evidence: float = 0.0
    swing: float = 0.0  # the recent leads' mean, less the usual lead
    swing_variance: float = 0.0  # scaled, so that it is `variance` if leads are independent


@inlined
def has_drifted(
    watch: Watch, elsewhere: Floats, logits: Floats, shares: Shares, label: int
) -> bool:
    """`elsewhere` follows each class's logit on the other classes' events."""
    mean = 0.0
    for logit in logits:
        mean += logit / len(logits)
    for other, logit in enumerate(logits):
        elsewhere[other] += (other != label) * LOGIT_RATE * (logit - mean - elsewhere[other])
    commonest = first_most(shares.labels, len(logits))
    if label == commonest:
        return False
    lead = logits[label] - mean - elsewhere[label]
    watch.leads += 1
    if watch.leads > WARM_UP and watch.lead > (LEAST_LEAD / 2 if watch.evidence else LEAST_LEAD):
        most = min(MOST_STEP / (1 - shares.labels[commonest] / shares.total[0]), MOST_RARE_STEP)
        variance = max(watch.variance, watch.swing_variance - USUAL_SWING * watch.variance)
        weight = min(FALL * watch.lead / variance, most / watch.lead)
        watch.evidence = add_evidence(watch.evidence, weight * ((1 - FALL / 2) * watch.lead - lead))
    rate = 1 / min(watch.leads, LEAD_MEMORY)
    watch.variance += rate * ((lead - watch.lead) ** 2 - watch.variance)
    watch.swing += (lead - watch.lead - watch.swing) / SWING_MEMORY
    most_square = MOST_SWING * max(watch.variance, watch.swing_variance)
    square = min(2 * SWING_MEMORY * watch.swing**2, most_square)
    # A young model's lead swings as it learns, so this builds up slowly.
    watch.swing_variance += (square - watch.swing_variance) / min(
        max(watch.leads, LEAD_MEMORY // 2), LEAD_MEMORY
    )
    watch.lead += rate * (lead - watch.lead)
    if watch.evidence <= THRESHOLD:
        return False
    watch.evidence, watch.lead = 0.0, KEPT_AT_ALARM * watch.lead
    return True
