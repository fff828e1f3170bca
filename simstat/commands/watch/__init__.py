"""`simstat watch`: serves the report, and rebuilds it when files are saved."""
