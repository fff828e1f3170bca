"""Logistic regression, simulated or on a table: estimates, separation and prediction."""
