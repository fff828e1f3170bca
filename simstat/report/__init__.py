"""The HTML report and its exported table files."""
