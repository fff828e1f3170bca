"""The fork server, which forks every process for a job or for user code."""
