"""Seeding of random generators for each call, and detection of duplicate data sets."""
