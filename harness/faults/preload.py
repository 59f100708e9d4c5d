"""What the fork server imports, so that a new worker starts with its kernels loaded."""

from granulo.cli.settings import load_settings
from granulo.pipeline.warm_up import warm_up
from granulo.pipeline.worker import app
from harness.faults import injection

__all__ = ["app", "injection"]

warm_up(load_settings({}))
