"""Events to predictions: the processor, its stored state, and the worker that drives it."""
