"""Conversion of a validated config to a `Plan`: cells, cache keys and input files."""
