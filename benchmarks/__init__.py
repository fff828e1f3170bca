"""Benchmarks against other tools: `make benchmarks`, or `python -m benchmarks [NAME ...]`."""
