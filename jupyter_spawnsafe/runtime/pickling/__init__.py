"""Pickling that copies what fork copies, and explains what it cannot."""
