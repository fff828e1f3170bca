"""One folder for each kind of study; `simstat.core.kind` says what a folder holds."""
