"""Run the user's code as this process's `__main__`."""

from __future__ import annotations
import __future__

import ast
import builtins
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_spawnsafe.runner import start_method
from jupyter_spawnsafe.runner.run_error import RunError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from importlib.machinery import ModuleSpec


class Source(NamedTuple):
    name: str
    """The file's name in tracebacks."""
    code: str | bytes | ast.Module
    fails_on_purpose: bool = False


_FUTURE_FLAGS = __future__.annotations.compiler_flag
_replaced_modules: list[ModuleType] = []  # Their functions are still running.


def become_main(method: str, argv: list[str], folder: Path, file: Path | None) -> dict[str, Any]:
    """Put an empty `__main__` in place and return its globals. Like a kernel's, it may have no file."""
    start_method.set_default(method)
    main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    if file:
        main.__file__ = os.path.abspath(file)
    _replaced_modules.append(sys.modules["__main__"])
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    sys.argv[:] = argv
    sys.path.insert(0, os.path.abspath(folder))
    return vars(main)


def execute(sources: Iterable[Source], namespace: dict[str, Any]) -> int:
    """Run the sources in order, and return the exit status as Python would give it."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    loop: AbstractEventLoop | None = None
    for source in sources:
        try:
            code: CodeType = compile(source.code, source.name, "exec", flags, dont_inherit=True)
            flags |= code.co_flags & _FUTURE_FLAGS
            result = eval(code, namespace)
            if code.co_flags & inspect.CO_COROUTINE:
                import asyncio

                loop = loop or asyncio.new_event_loop()
                loop.run_until_complete(result)
        except Exception as error:
            _show(error)
            if not source.fails_on_purpose:
                return 1
    return 0


def execute_module(name: str, namespace: dict[str, Any]) -> int:
    """Run a module as `python -m` does, and return the exit status. Raises RunError if there is no such module."""
    try:
        spec = _find_module(name)
        if spec.submodule_search_locations is not None:
            spec = _find_module(f"{name}.__main__")
        get_code: Callable[[str], CodeType | None] = getattr(spec.loader, "get_code", lambda name: None)
        code = get_code(spec.name)
        if code is None:
            raise RunError(f"-m {name}: the module has no Python code to run")
        namespace.update(__file__=spec.origin, __cached__=spec.cached, __loader__=spec.loader)
        namespace.update(__package__=spec.parent, __spec__=spec)
        sys.argv[0] = spec.origin or name
        exec(code, namespace)
    except RunError:
        raise
    except Exception as error:
        _show(error)
        return 1
    return 0


def check_module_name(name: str) -> None:
    if name.endswith(".py") or "/" in name or "\\" in name or not all(name.split(".")):
        raise RunError(f"-m {name}: give a module's full name, such as pkg.train, not a path")


def _find_module(name: str) -> ModuleSpec:
    """It imports the packages that hold the module."""
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # A package on the way lacks something.
        spec = None
    if spec is None:
        raise RunError(f"there is no module named {name} in this folder or among the installed packages")
    return spec


def _show(error: Exception) -> None:
    """Print a traceback without the frames of this file."""
    theirs = error.__traceback__
    while theirs and theirs.tb_frame.f_globals is globals():
        theirs = theirs.tb_next
    # The default hook reads source lines from files only, and cells have none.
    hook = traceback.print_exception if sys.excepthook is sys.__excepthook__ else sys.excepthook
    hook(type(error), error.with_traceback(theirs), theirs)
