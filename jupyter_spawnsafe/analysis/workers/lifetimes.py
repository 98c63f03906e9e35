"""Finds locks and queues that the parent lets go of before a spawned Process has loaded them.

`Process.start()` drops its arguments. Under spawn a lock is a named semaphore, which goes when the parent's last
reference does, and the child then fails to open it. Under fork the child has its copy already.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import Launch, Remark
from jupyter_spawnsafe.analysis.values.abstract import Bound, Function, Instance, Obj
from jupyter_spawnsafe.libraries.knowledge import INHERITED_ONLY, short

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_DROPPED_AT_START = ("target", "args", "kwargs")


class Lifetimes:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self._lent: dict[Obj, None] = {}

    def started(self, launch: Launch) -> None:
        if launch.spawns and self.run.statement:
            self._lent |= {
                obj: None for obj in launch.inherited if short(obj.origin) in INHERITED_ONLY and not obj.part_of
            }

    def waited(self) -> None:
        """The parent waits for a worker, which therefore has loaded by now, or never will."""
        run, missing = self.run, self._lent
        if not missing or run.worker:
            return
        self._lent = {}
        level = [obj for holder in (run.main, *run.frames) for values in holder.attrs.values() for obj in values]
        seen: set[Obj] = set()
        while level and (missing := {obj: None for obj in missing if obj not in level}):
            seen.update(level)
            level = [
                part
                for obj in level
                if obj.born or isinstance(obj, Bound)
                for part in _kept_by(obj)
                if part not in seen
            ]
            level = list(dict.fromkeys(level))
        for obj in missing:
            if obj.site:
                message = "the parent keeps no reference to this, so it may be gone before a spawned worker opens it"
                run.facts.remark(Remark("released", obj.site, message))


def _kept_by(obj: Obj) -> list[Obj]:
    is_process = isinstance(obj, Instance) and obj.launch is not None and obj.launch.api.kind == "process"
    kept = [
        part for name, values in obj.attrs.items() if not (is_process and name in _DROPPED_AT_START) for part in values
    ]
    kept += obj.held.everything()
    if isinstance(obj, Instance):
        kept += obj.items.everything()
    elif isinstance(obj, Bound):
        kept += obj.receiver
    elif isinstance(obj, Function):
        kept += (part for name, frame in obj.captures() for part in frame.attrs.get(name, ()))
    return kept
