"""The backtest and its report."""
