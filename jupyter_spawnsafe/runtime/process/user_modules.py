"""Tell the user's own modules, which a worker gets rebuilt like `__main__`, from those that it imports."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import cache

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import instance_dict, is_module
from jupyter_spawnsafe.objects.ownership import HOST_PACKAGES, holds_notebook_code
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_NEITHER = ("__main__", "__mp_main__", "jupyter_spawnsafe", "sitecustomize", "usercustomize")
_PYTHON_FILES = (".py", ".pyc", ".pyw")
_LARGEST_OWN_PACKAGE = 300  # In imported modules. A larger one is the clone of a library.

_libraries_in_place: set[str] = set()
"""The packages that lie among the user's files and must be imported all the same, as `own_modules` last found."""
_own: set[str] = set()
"""The names of the modules that it last found."""


def scope_of(module: object) -> dict[str, Any]:
    """A module's globals, read without waking a lazy one. It is empty for anything else."""
    return (instance_dict(module) or {}) if is_module(module) else {}


def file_of(module: object) -> str | None:
    file = scope_of(module).get("__file__")
    return file if type(file) is str else None


def is_compiled(name: str) -> bool:
    """Whether an imported module has a file that is not Python's."""
    file = file_of(sys.modules.get(name))
    return bool(file and not file.endswith(_PYTHON_FILES))


def _outermost_package(name: str) -> str:
    """The first module on the way to this one that has a file. A namespace package may be anyone's."""
    steps = name.split(".")
    for count in range(1, len(steps)):
        package = ".".join(steps[:count])
        if file_of(sys.modules.get(package)):
            return package
    return name


@cache
def _lies_with_the_user(package: str, file: str) -> bool:
    if file.startswith(_STANDARD_LIBRARY) or "site-packages" in file or "dist-packages" in file:
        return False
    return file.endswith(_PYTHON_FILES) and not _is_in_a_record(package, file)


def _is_in_a_record(package: str, file: str) -> bool:
    """Whether an installer put this file here, as `pip install --target` does. An editable install lists none."""
    is_a_folder = os.path.basename(file).startswith("__init__.")
    root, steps = file, list[str]()
    for _ in range(package.count(".") + 1 + is_a_folder):
        root, step = os.path.split(root)
        steps.insert(0, step)
    row = "/".join(steps) + ","
    folders = []
    with suppress(OSError):  # It may be a zip file, or gone.
        folders = [name for name in os.listdir(root or ".") if name.endswith(".dist-info")]
    for folder in folders:
        with suppress(OSError), open(os.path.join(root, folder, "RECORD"), encoding="utf-8", errors="replace") as rows:
            if any(line.startswith(row) for line in rows):
                return True
    return False


def _local_package(name: str) -> str | None:
    """The outermost package of a module, if that lies among the user's files."""
    package = _outermost_package(name)
    file = file_of(sys.modules.get(package))
    return package if file and _lies_with_the_user(package, file) else None


def is_installed(name: str) -> bool:
    """Whether this imported module is of the standard library or of a package that a worker imports."""
    if name not in sys.modules or name.partition(".")[0] in _NEITHER:
        return False
    if file_of(sys.modules[name]) is None and "." not in name:
        return name in sys.builtin_module_names
    package = _local_package(name)
    return package is None or package in _libraries_in_place


def own_modules() -> dict[str, ModuleType]:
    """The user's own modules that have been run, by name."""
    by_package: dict[str, dict[str, ModuleType]] = {}
    for name, module in list(sys.modules.items()):
        if type(name) is not str or not is_module(module) or name.partition(".")[0] in _NEITHER:
            continue
        package = _local_package(name)
        if package and not private.is_lazy_module(module):
            by_package.setdefault(package, {})[name] = module
    found: dict[str, ModuleType] = {}
    for package, members in by_package.items():
        if _is_a_library(package, members):
            _libraries_in_place.add(package)
        else:
            _libraries_in_place.discard(package)
            found |= members
    # `import numpy as np` may be followed by `sys.modules["np"] = np`, and that makes nothing the user's own.
    found = {name: module for name, module in found.items() if _is_named_among(module, found)}
    _own.intersection_update(found)
    _own.update(found)
    return found


def is_own(name: str) -> bool:
    return name in _own


def holds_own_code(value: object) -> bool:
    """Whether this is code of the notebook or of the user's modules, or an instance of a class of theirs."""
    return holds_notebook_code(value, _own)


def _is_a_library(package: str, members: dict[str, ModuleType]) -> bool:
    """Whether a package that lies with the user has compiled parts, which only an import sets up, or is a big one."""
    if package in HOST_PACKAGES or len(members) > _LARGEST_OWN_PACKAGE:
        return True
    if package in tables.preloaded and len(members) > 1:
        return True
    return any(is_compiled(name) for name, module in members.items() if scope_of(module).get("__name__") == name)


def _is_named_among(module: ModuleType, names: dict[str, ModuleType]) -> bool:
    name = scope_of(module).get("__name__")
    return name in names or sys.modules.get(name) is not module  # type: ignore[arg-type]


def is_handmade(name: str) -> bool:
    """Whether someone made this module with `ModuleType` and put it in `sys.modules`."""
    module = sys.modules.get(name)
    if not is_module(module) or "." in name or name.startswith("_"):
        return False
    return all(scope_of(module).get(key) is None for key in ("__spec__", "__file__"))
