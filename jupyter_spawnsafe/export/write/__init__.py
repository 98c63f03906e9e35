"""Writes a plan out as a script."""
