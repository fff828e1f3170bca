"""The content-addressed store in results/, its append logs, and hashes of simstat's source."""
