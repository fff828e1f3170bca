"""The report as a Markdown document, and its conversion to Word and LaTeX by Pandoc."""
