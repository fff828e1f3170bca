"""Data-generating mechanisms, with the properties that theory needs."""
