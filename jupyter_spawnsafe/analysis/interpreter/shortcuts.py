"""What the analysis of a project leaves for later or leaves out, so that its time goes to code near workers.

Most of a research repository builds and runs networks. A notebook is small and may be exported, so it gets no shortcut.
An entry point that `fix` guards gets only those for models, whose code then counts as a library's that was given all
that the code names.
"""

from __future__ import annotations

import ast
import sys
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from jupyter_spawnsafe.analysis.facts import Launch
from jupyter_spawnsafe.analysis.interpreter.harmless import HarmlessCode
from jupyter_spawnsafe.analysis.values.abstract import Arguments, Class, Definition, Event, Instance, Obj, Site, Values
from jupyter_spawnsafe.libraries import makes_model, returns_data
from jupyter_spawnsafe.syntax.tree import all_nodes

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

FRESH_CALLS_ANYWHERE = 2
"""How often a statement runs a function, from whatever call sites, before memory is tried."""


class _Deferred(NamedTuple):
    """A call of `__init__` that was put off."""

    arguments: Arguments
    event: Event
    worker: Launch | None


class Shortcuts:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.finder = run.imports.finder
        self._harmless = HarmlessCode(run)
        self._executions: Counter[ast.AST] = Counter()
        self._uses: dict[tuple[Instance, bool, Launch | None], list[Values]] = {}
        self._deferred: dict[Obj, _Deferred] = {}
        self._assigned: dict[ast.AST, set[str]] = {}

    def forget(self) -> None:
        self._executions.clear()
        self._uses.clear()
        self._harmless.forget()

    def uses_of(self, keeper: Instance, *, is_called: bool) -> list[Values]:
        """What calling or indexing a library's object has given in this statement. The caller adds to it."""
        if not self.finder.in_project:
            return []
        return self._uses.setdefault((keeper, is_called, self.run.worker), [])

    # Where only what reaches workers matters.

    @property
    def skips_calls(self) -> bool:
        """Whether no file of the program names a worker API, so that no call can lead to one."""
        return self.finder.only_follows_workers and not self.finder.may_start_workers

    @property
    def runs_inner_loops_once(self) -> bool:
        return self.finder.only_follows_workers

    def is_familiar(self, callee: Definition | None) -> bool:
        """Count a call, and say whether memory may answer it."""
        if not self.finder.only_follows_workers or not callee:
            return False
        self._executions[callee.site.node] += 1
        return self._executions[callee.site.node] > FRESH_CALLS_ANYWHERE

    def is_sealed(self, obj: Instance) -> bool:
        """Whether a walk that only sorts calls may take an object by its class. A model has thousands of parts."""
        return self.finder.only_follows_workers and makes_model(obj.origin)

    def is_inert(self, obj: Instance) -> bool:
        """Whether it is an array or the like, which runs nothing that it holds when it is indexed."""
        return self.finder.only_follows_workers and not obj.cls and returns_data(obj.origin)

    # For models.

    def skips(self, model: Obj, arguments: Arguments, site: Site) -> bool:
        """Treat a call of a model's code as unread, if all that it can reach is harmless, and say whether it is."""
        run = self.run
        if not (self.finder.in_project and isinstance(model, Instance) and model.cls and makes_model(model.origin)):
            return False
        reaches = self._harmless.reach_of((model, *arguments.everything()))
        if reaches is None:
            return False
        run.impure(site)
        run.escape(arguments.everything(), site)
        for reach in reaches:
            run.escape(tuple(reach.data), site)
            for name in reach.library_names:
                run.libraries.touch(name, () if self.finder.only_follows_workers else (model,), site)
        return True

    def defers(self, made: Instance, arguments: Arguments, site: Site) -> bool:
        """Put off a model's `__init__` until the model is pickled, or an attribute that it may set is used."""
        if self.run.attributes.special(made, "__init__", site) and self.skips(made, arguments, site):
            self._deferred[made] = _Deferred(arguments, self.run.event(site), self.run.worker)
        return made in self._deferred

    def copy(self, source: Instance, made: Instance) -> None:
        if source in self._deferred:
            self._deferred[made] = self._deferred[source]

    def complete_for(self, obj: Obj, attribute: str | None) -> None:
        """Run an `__init__` that was put off, if it may set this attribute. None stands for any."""
        if obj not in self._deferred:
            return
        assert isinstance(obj, Instance) and obj.cls
        if attribute in (None, "__dict__") or any(attribute in self._assigned_in(cls) for cls in obj.cls.lineage):
            self.complete(obj)

    def complete(self, obj: Instance) -> None:
        """Run an `__init__` that was put off, as of the moment at which the object was made."""
        deferred = self._deferred.pop(obj, None)
        if not deferred:
            return
        run, site = self.run, deferred.event.site
        outer = run.backdated, run.worker
        run.backdated, run.worker = deferred.event, deferred.worker
        # No branch or worker that is under way may take it back.
        slots = obj.attrs, obj.retained, obj.items
        for each in slots:
            each.allocated = sys.maxsize
        with run.unrecorded():
            run.calls.initialize(obj, deferred.arguments, site)
        for each in slots:
            each.allocated = obj.allocated
        run.backdated, run.worker = outer

    def _assigned_in(self, cls: Class) -> set[str]:
        """The attributes that a class's text assigns, and its strings, which `setattr` and the like may be given."""
        root = cls.site.node
        if root not in self._assigned:
            names = self._assigned[root] = set()
            for node in all_nodes(root):
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    names.add(node.attr)
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    names.add(node.value)
        return self._assigned[root]
