"""Python's garbage collector, for work that makes many short-lived objects and no cycles.

A full collection takes a second with 10,000 streams, so it hardly ever comes. A stream or a
processor must therefore refer to itself only weakly, or it would stay once it had been dropped.
"""

import ctypes
import gc
import sys

# Before a collection of each generation: the new objects, and then the younger one's collections.
THRESHOLDS = 20_000, 1, 10_000
# By glibc's numbers for them: the free bytes that it keeps, and the size that it maps afresh.
MALLOC_OPTIONS = {-1: 2**26, -3: 2**25}


def collect_rarely() -> None:
    gc.freeze()  # imports, and numba above all, have left a great many objects that will stay
    gc.set_threshold(*THRESHOLDS)
    # Or each batch's arrays would go back to the system, and the next would fault them in again.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in MALLOC_OPTIONS.items():
            mallopt(option, value)


def collect_young() -> None:
    """Python waits for a net growth, so objects that replace others pile up into one long pause."""
    gc.collect(1)
