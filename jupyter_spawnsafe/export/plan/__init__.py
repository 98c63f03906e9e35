"""Decides what a script must do for its workers, and what stands in the way."""
