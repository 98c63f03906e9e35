"""Reads notebooks and scripts as people save them."""
