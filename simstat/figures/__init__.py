"""Conversion of a `FigureSpec` and a study's rows to chart records."""
