"""Writers of table files: CSV, LaTeX, Word and Markdown."""
