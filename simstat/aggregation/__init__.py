"""Aggregation of cell results into a study's tables, verdicts and diagnostics."""
