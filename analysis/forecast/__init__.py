"""District forecasts: the ensemble, its backtest, its reasons and its brief."""
