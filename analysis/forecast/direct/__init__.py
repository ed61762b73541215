"""The direct model: each month's distribution straight from the history, without stepping."""
