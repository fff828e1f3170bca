"""Benchmarks of each feature at a small and a large size, through each interface."""
