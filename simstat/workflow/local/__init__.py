"""Execution of a run's jobs on this machine, through a fork server."""
