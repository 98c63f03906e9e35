"""Tells whether two sides of `verify` produced the same. It runs none of the user's code."""
