"""Penalised paths for squared error and log loss, by Newton's method on a working set."""
