"""Least squares on subsets of the columns, and searches for such subsets."""
