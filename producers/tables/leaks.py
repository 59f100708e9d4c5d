"""Whether one column alone gives the label away, as one that was filled in afterwards does."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

LEAST_ROWS = 50
LEAST_GROUP = 5  # rows; fewer could share a class by chance
MOST_ERRORS = 0.05  # as a share of those that always guessing the commonest class makes


def gives_label(values: Sequence[Hashable], labels: Sequence[str]) -> bool:
    """A missing value is None, and tells as much as any other."""
    counts = Counter(labels)
    baseline_errors = len(labels) - max(counts.values(), default=0)
    if len(labels) < LEAST_ROWS or baseline_errors < LEAST_GROUP:
        return False
    if _errors_by_value(values, labels) <= MOST_ERRORS * baseline_errors:
        return True
    return baseline_errors >= 2 * LEAST_GROUP and _has_a_range_for_each(values, labels, len(counts))


def _errors_by_value(values: Sequence[Hashable], labels: Sequence[str]) -> int:
    """Of giving each value its commonest class. Rare values, such as refunds, count as one."""
    sizes = Counter(values)
    groups = [value if sizes[value] >= LEAST_GROUP else ... for value in values]
    pairs = Counter(zip(groups, labels, strict=True)).most_common()
    right = {group: count for (group, _), count in reversed(pairs)}
    return len(labels) - sum(right.values())


def _has_a_range_for_each(values: Sequence[Hashable], labels: Sequence[str], classes: int) -> bool:
    pairs = {(v, label) for v, label in zip(values, labels, strict=True) if type(v) is float}
    if None in values or not LEAST_GROUP * classes <= len(pairs) == len(set(values)):
        return False
    return sum(1 for _ in groupby(label for _, label in sorted(pairs))) == classes
