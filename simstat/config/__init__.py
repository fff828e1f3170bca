"""Parsing and validation of a config, expansion of its sweeps, and its JSON Schema."""
