"""Bias and variance of point estimators, compared with their exact values."""
