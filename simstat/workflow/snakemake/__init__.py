"""Execution of a run's jobs through Snakemake."""
