"""Rendering of the HTML page."""
