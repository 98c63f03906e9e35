"""Tell whose an object or a global is: the notebook's, IPython's, or a package's."""

from __future__ import annotations

import sys
from functools import partial, partialmethod
from types import FunctionType, MethodType

from jupyter_spawnsafe.objects.contents import ATOMS, code_of, is_class, loaded_class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container
    from typing import Any

FRONT_END_PACKAGES = ("IPython", "ipykernel")
HOST_PACKAGES = (*FRONT_END_PACKAGES, "traitlets", "tornado", "_pytest")
"""The packages that run the user's code, and install logging handlers of their own around it."""

_NUMBERED_HISTORY = ("_", "__", "___", "_i", "_ii", "_iii")  # `_7` is the output of cell 7, and `_i7` its input.
_OTHER_HISTORY = ("In", "Out", "_ih", "_oh", "_dh", "__builtin__")


def package_of(definition: Any) -> str:
    """The top-level package that a class or a function names as its module."""
    return str(definition.__module__).partition(".")[0]


def defining_module(definition: Any) -> str:
    """The module whose code made a function or a class. `functools.wraps` changes `__module__`, but not this."""
    return str(getattr(definition, "__globals__", {}).get("__name__") or definition.__module__)


def home_package(value: Any) -> str:
    """The package that defines a function or a class. It is "" for the notebook's, and for any other object."""
    if code_of(value) is None and not is_class(value):
        return ""
    package = defining_module(value).partition(".")[0]
    # `type()` and `make_dataclass` name the module that they were called through.
    is_made_for_another = is_class(value) and package in sys.stdlib_module_names
    if package == "__main__" or is_made_for_another:
        return ""
    return package


def is_notebook_class(cls: type) -> bool:
    """Whether the notebook defines this class. Its metaclass is not asked."""
    module = vars(cls).get("__module__")
    return type(module) is str and module == "__main__"


def is_notebook_function(function: FunctionType) -> bool:
    """Whether the notebook defines this function, or the one whose name it took by `functools.wraps`."""
    return function.__globals__ is vars(sys.modules["__main__"]) or function.__module__ == "__main__"


def holds_notebook_code(value: Any, modules: Container[str] = ()) -> bool:
    """Whether this is a definition of the notebook or of these modules, a wrapper around one, or an instance of one."""
    kind = type(value)
    if kind in ATOMS:
        return False
    if kind is FunctionType:
        return is_notebook_function(value) or defining_module(value) in modules
    if kind in (classmethod, staticmethod, MethodType):
        return holds_notebook_code(value.__func__, modules)
    if kind in (partial, partialmethod):
        return holds_notebook_code(value.func, modules)
    if kind is property:
        return holds_notebook_code(value.fget, modules)
    module = vars(value if is_class(value) else kind).get("__module__")
    return type(module) is str and (module == "__main__" or module in modules)


def is_history_name(name: str) -> bool:
    """Whether IPython keeps past inputs or outputs in the global of this name."""
    return name.rstrip("0123456789") in _NUMBERED_HISTORY or name in _OTHER_HISTORY


def is_ipython_name(name: str) -> bool:
    """Whether IPython or Python, not the user, makes the global of this name.

    This is wider than `is_history_name`: a search of the user's variables skips `__file__` and `get_ipython`, but a
    worker's code may read them.
    """
    is_dunder = len(name) > 4 and name.startswith("__") and name.endswith("__")
    return is_dunder or is_history_name(name) or name in ("exit", "quit", "get_ipython")


def is_ipython_builtin(name: str, value: object) -> bool:
    """Whether IPython put this global in front of a builtin that does the same."""
    if name not in ("open", "exit", "quit"):
        return False
    home = getattr(value, "__globals__", {}).get("__name__") or type(value).__module__
    return str(home).startswith("IPython")


def is_shell(value: object) -> bool:
    """Whether this is what `get_ipython()` returns."""
    return issubclass(type(value), loaded_class("IPython.core.interactiveshell", "InteractiveShell"))


def is_front_end_object(value: object) -> bool:
    """Whether this is an instance of a class of IPython or its kernel, or a method of one."""
    if type(value) is MethodType:
        value = value.__self__
    return package_of(type(value)) in FRONT_END_PACKAGES
