"""Readers of user tables, and their conversion to a response and predictors."""
