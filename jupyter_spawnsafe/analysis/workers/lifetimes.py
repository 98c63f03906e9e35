"""Finds locks and queues that the parent lets go of before a spawned Process has loaded them.

`Process.start()` drops its arguments. Under spawn a lock is a named semaphore, which goes when the parent's last
reference does, and the child then fails to open it. Under fork the child has its copy already.
"""

from __future__ import annotations

from jupyter_spawnsafe.analysis.facts import Launch, Remark
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import Obj, Values, union
from jupyter_spawnsafe.libraries import INHERITED_ONLY

_DROPPED_AT_START = ("target", "args", "kwargs")


class Lifetimes:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self._lent: dict[Obj, None] = {}

    def started(self, launch: Launch) -> None:
        if launch.spawns and self.run.statement:
            for obj in launch.inherited:
                if obj.origin in INHERITED_ONLY and not obj.part_of:
                    self._lent[obj] = None

    def waited(self) -> None:
        """Report what the parent has let go of. It waits for a worker, which has loaded by now or never will."""
        if not self._lent or self.run.worker:
            return
        lent, self._lent = self._lent, {}
        for obj in self._unreachable(list(lent)):
            if obj.site:
                message = "the parent keeps no reference to this, so it may be gone before a spawned worker opens it"
                self.run.facts.remark(Remark("released", obj.site, message))

    def _unreachable(self, sought: list[Obj]) -> list[Obj]:
        """Those of the objects to which no live variable leads."""
        level = {obj for holder in (self.run.main, *self.run.frames) for obj in holder.targets("attribute")}
        seen: set[Obj] = set()
        while level and sought:
            sought = [obj for obj in sought if obj not in level]
            seen |= level
            level = {part for obj in level for part in self._kept_by(obj)} - seen
        return sought

    def _kept_by(self, obj: Obj) -> Values:
        if not obj.allocated:
            return obj.targets("receiver")
        launch = self.run.facts.launch_of.get(obj)
        if not launch or launch.api.kind != "process":
            return obj.targets("attribute", "retained", "item", "capture")
        attributes = (edge.values for edge in obj.edges("attribute") if edge.key not in _DROPPED_AT_START)
        return union(*attributes, obj.targets("retained", "item"))
