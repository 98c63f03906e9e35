"""Runs plain Python on abstract values."""
