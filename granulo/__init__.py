"""Online classification, for Kafka and in Python. docs/reference/python.md has the API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from granulo.api.classifier import Classifier, load
    from granulo.api.results import BacktestResult, backtest

__all__ = ["BacktestResult", "Classifier", "backtest", "load"]


def __getattr__(name: str) -> Any:
    """They are imported on first use, as numba takes a second."""
    if name not in __all__:
        raise AttributeError(f"module 'granulo' has no attribute {name!r}")
    module = "classifier" if name in ("Classifier", "load") else "results"
    globals()[name] = found = getattr(import_module(f"granulo.api.{module}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
