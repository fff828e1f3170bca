"""Pydantic models of the config's keys."""
