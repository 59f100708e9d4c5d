"""Python's garbage collector, for work that makes many short-lived objects and no cycles."""

import gc

YOUNG_OBJECTS = 50_000  # between two collections


def collect_rarely() -> None:
    gc.freeze()  # imports, and numba above all, have left a great many objects that will stay
    gc.set_threshold(YOUNG_OBJECTS)
