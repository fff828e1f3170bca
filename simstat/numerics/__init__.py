"""Model fitting and linear algebra on NumPy arrays."""
