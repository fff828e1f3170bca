"""Detection of rows of totals and means in a user's table."""
