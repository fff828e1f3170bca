"""Paths of the folded concave penalties MCP and SCAD."""
