"""Least-squares solvers, measured against the exact solution."""
