"""What every job shares: results and their records, workers, effects, scores and the backtest."""
