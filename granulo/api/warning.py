"""Warnings that name the user's own line."""

import inspect
import warnings
from itertools import takewhile
from traceback import walk_stack


def warn(message: str) -> None:
    frames = walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    own = list(takewhile(lambda name: name.startswith("granulo."), modules))
    warnings.warn(message, stacklevel=len(own) + 1)
