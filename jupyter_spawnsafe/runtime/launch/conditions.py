"""What a new interpreter takes from its parent for good. A spare is used only while that is as when it started."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from multiprocessing import spawn

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.library_state import limits
from jupyter_spawnsafe.runtime.process import streams, user_modules
from jupyter_spawnsafe.runtime.process.user_modules import scope_of

_IDENTITIES = ("getuid", "geteuid", "getgid", "getegid", "getgroups", "getpgrp")


class Conditions:
    def __init__(self) -> None:
        self._inherited = _inherited()
        self._imports: list[tuple[str, object, dict[str, object], object]] = []
        self.note_imports()

    def note_imports(self) -> None:
        """Add the packages that were imported since, before a spare is told to import more."""
        known = {name for name, *_ in self._imports}
        for name, module in list(sys.modules.items()):
            if type(name) is str and name not in known and user_modules.is_installed(name):
                scope = scope_of(module)
                self._imports.append((name, module, scope, scope.get("__spec__")))

    def hold(self) -> bool:
        """Whether they are as they were. A module that is imported again, or reloaded, gets a new spec."""
        modules = sys.modules
        for name, module, scope, spec in self._imports:
            if modules.get(name) is not module or scope.get("__spec__") is not spec:
                return False
        return self._inherited == _inherited()


def _inherited() -> list[object]:
    """What the system passes on to a new process, and what an import may read."""
    found: list[object] = [dict(os.environ), spawn.get_executable(), private.interpreter_flags()]
    found.append(tuple(streams.output.relayed))
    found.append([number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN])
    found += [getattr(os, name)() for name in _IDENTITIES if hasattr(os, name)]
    with suppress(OSError):  # The folder has been deleted.
        found.append(os.getcwd())
    for descriptor in (1, 2):
        with suppress(OSError):  # It is closed.
            status = os.fstat(descriptor)
            found.append((status.st_dev, status.st_ino))
    if sys.platform != "win32":
        found += [limits.read(), _umask()]
    return found


def _umask() -> object:
    """Linux's is sent as a setting. Elsewhere it can be read only by setting it, here to the strictest usual one."""
    if sys.platform == "linux":
        return None
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
