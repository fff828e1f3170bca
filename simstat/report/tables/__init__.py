"""Layout and formatting of tables, independent of the output format."""
