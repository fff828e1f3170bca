"""`simstat archive`: packs a study, its report and its environment into a zip file."""
