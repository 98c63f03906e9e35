"""Finds the libraries' files, so that a new one needs no entry in a list."""

from __future__ import annotations

import importlib
import os
import pkgutil

from jupyter_spawnsafe.libraries.schema import Library

_NOT_LIBRARIES = ("any_library", "catalogue", "distributions", "dotted", "schema", "knowledge")

LIBRARIES: tuple[Library, ...] = tuple(
    importlib.import_module(f"{__package__}.{module.name}").LIBRARY
    for module in pkgutil.iter_modules([os.path.dirname(__file__)])
    if module.name not in _NOT_LIBRARIES
)
"""The `LIBRARY` of each file, in the order of their names."""
