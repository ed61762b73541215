"""Files as a model meets them: the history, its coverage, district tables and receipts."""
