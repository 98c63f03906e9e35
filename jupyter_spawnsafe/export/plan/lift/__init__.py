"""Turns lambdas and local definitions into top-level ones."""
