"""The `estimates` kind: replications imported from a user's file."""
