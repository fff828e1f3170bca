"""Base classes of regression methods, and their discovery and execution by the kinds."""
