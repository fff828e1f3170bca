"""Fingerprints of user code and of everything that it references."""
