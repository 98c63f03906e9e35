"""Finds the libraries' files, so that a new one needs no entry in a list."""

from __future__ import annotations

import importlib
import os

from jupyter_spawnsafe.libraries.schema import Library

_NOT_LIBRARIES = ("__init__", "any_library", "catalogue", "distributions", "dotted", "schema")


def _library_files() -> list[str]:
    parts = [name.partition(".") for name in os.listdir(os.path.dirname(__file__))]
    return sorted(stem for stem, _, suffix in parts if suffix == "py" and stem not in _NOT_LIBRARIES)


LIBRARIES: tuple[Library, ...] = tuple(
    importlib.import_module(f"{__package__}.{name}").LIBRARY for name in _library_files()
)
"""The `LIBRARY` of each file, in the order of their names."""
