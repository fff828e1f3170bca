"""Comparisons of methods, from user functions or from another program's results file."""
