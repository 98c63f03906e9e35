"""Runs the user's code, for `run` and `verify`."""
