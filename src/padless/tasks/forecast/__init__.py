"""Quantile forecasts of series, always with a backtest."""
