"""Run the user's code as this process's `__main__`.

As a program it takes a start method and a script: that is how `verify` runs an export.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import inspect
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from jupyter_spawnsafe.runner import start_method
from jupyter_spawnsafe.runner.barrier import raise_barrier

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Source = tuple[str, str | bytes | ast.Module]
"""A file name for tracebacks, and code."""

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
    try:
        for name, source in sources:
            code: CodeType = compile(source, name, "exec", flags, dont_inherit=True)
            flags |= code.co_flags & _FUTURE_FLAGS
            result = eval(code, namespace)
            if code.co_flags & inspect.CO_COROUTINE:
                import asyncio

                loop = loop or asyncio.new_event_loop()
                loop.run_until_complete(result)
    except Exception as error:
        theirs = error.__traceback__.tb_next if error.__traceback__ else None
        # The default hook reads source lines from files only, and cells have none.
        hook = traceback.print_exception if sys.excepthook is sys.__excepthook__ else sys.excepthook
        hook(type(error), error.with_traceback(theirs), theirs)
        return 1
    return 0


if __name__ == "__main__":
    script = Path(sys.argv[2])
    main_globals = become_main(sys.argv[1], [script.name], Path(), script)
    raise_barrier()
    sys.exit(execute([(str(script), script.read_bytes())], main_globals))
