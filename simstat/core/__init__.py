"""Plain records, errors and hashing, shared by every layer."""
