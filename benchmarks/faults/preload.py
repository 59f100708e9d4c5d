"""What the fork server imports, so that a new worker starts with its kernels loaded."""

from benchmarks.faults import rigging
from granulo.settings import load_settings
from pipeline.warm_up import warm_up
from pipeline.worker import app

__all__ = ["app", "rigging"]

warm_up(load_settings({}))
