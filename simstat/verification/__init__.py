"""Verification of cached results of user code, by recomputing a sample before they are reused."""
