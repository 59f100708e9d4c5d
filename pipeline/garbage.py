"""Python's garbage collector, for work that makes many short-lived objects and no cycles.

A full collection takes a second with 10,000 streams, so it is rare. A stream, a processor or a
batch must therefore refer to itself only weakly, or it would stay long after it had been dropped.
"""

import ctypes
import gc
import sys
import time

YOUNG_OBJECTS = 50_000  # between two collections
FULL_SHARE = 1 / 3600  # of the time, that a `Sweeper` spends on full collections
# By glibc's numbers for them: the free bytes that it keeps, and the size that it maps afresh.
MALLOC_OPTIONS = {-1: 2**26, -3: 2**25}


def collect_rarely() -> None:
    gc.freeze()  # imports, and numba above all, have left a great many objects that will stay
    gc.set_threshold(YOUNG_OBJECTS)
    # Or each batch's arrays would go back to the system, and the next would fault them in again.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in MALLOC_OPTIONS.items():
            mallopt(option, value)


class Sweeper:
    """It collects by the clock. Call `sweep` several times a second.

    Python waits for a net growth, so objects that replace others would pile up into one long pause.
    """

    def __init__(self) -> None:
        self._full_at = 0.0

    def sweep(self) -> None:
        if (now := time.monotonic()) < self._full_at:
            gc.collect(1)
            return
        started = time.thread_time()
        gc.collect()  # for the cycles that were still in use when they were young
        self._full_at = now + (time.thread_time() - started) / FULL_SHARE
