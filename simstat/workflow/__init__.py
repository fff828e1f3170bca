"""The stages from a plan to the published report, their jobs and the two executors."""
