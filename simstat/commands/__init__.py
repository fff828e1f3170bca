"""Implementations of the command-line commands and of `simstat.run`."""
