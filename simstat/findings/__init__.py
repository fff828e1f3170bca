"""The computed sentences of a report, each derived from the result rows that it covers."""
