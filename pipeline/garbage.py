"""Python's garbage collector, for work that makes many short-lived objects and no cycles."""

import ctypes
import gc
import sys

YOUNG_OBJECTS = 50_000  # between two collections
# By glibc's numbers for them: the free bytes that it keeps, and the size that it maps afresh.
MALLOC_OPTIONS = {-1: 2**26, -3: 2**25}


def collect_rarely() -> None:
    gc.freeze()  # imports, and numba above all, have left a great many objects that will stay
    gc.set_threshold(YOUNG_OBJECTS)
    # Or each batch's arrays would go back to the system, and the next would fault them in again.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in MALLOC_OPTIONS.items():
            mallopt(option, value)
