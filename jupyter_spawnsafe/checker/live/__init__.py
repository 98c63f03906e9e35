"""Checks of the objects in a running interpreter."""
