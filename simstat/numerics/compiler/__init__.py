"""Numba compilation, caching and intrinsics."""
