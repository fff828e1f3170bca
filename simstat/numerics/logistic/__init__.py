"""Logistic regression: exact fits, separation, and the true risk of a fitted classifier."""
