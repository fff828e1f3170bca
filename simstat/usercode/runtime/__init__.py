"""Calls of user code in a supervised child process."""
