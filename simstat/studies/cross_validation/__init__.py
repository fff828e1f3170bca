"""Cross-validation of a tuned setting, on simulated data or on a user's table."""
