"""Hugging Face's datasets is slow to import."""

from jupyter_spawnsafe.runtime.process import tables

tables.preloaded.add("datasets")
