"""What library calls do outside the program's own objects: to library state, the environment and files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import StateChange, StateKind
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import (
    Arguments,
    External,
    Instance,
    Module,
    Site,
    Values,
    constants,
    instances,
    strings,
)
from jupyter_spawnsafe.libraries.any_library import LIKELY_SETTER, LOOKUPS, MUTATORS
from jupyter_spawnsafe.libraries.dotted import last_of, package_of, short

HELPERS = "<helper>"
"""The package of the functions that translated IPython syntax calls."""
LOST = "unknown"
"""The package of a callee that the analysis has lost track of. It was judged where it went into unread code."""
_CAPTURE = f"{HELPERS}.capture_output"
_WARNING_FILTERS = ("warnings.simplefilter", "warnings.filterwarnings")


class SideEffects:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self._helper_effects = {f"{HELPERS}.{helper.name}": helper.effect for helper in run.translation.helpers}
        self._modes_entered = 0
        self._warnings_raise = False

    def change_state(self, name: str, kind: StateKind, site: Site) -> None:
        """Note a sure change."""
        run = self.run
        if name in libraries.SETS_ENVIRONMENT:
            kind = "environment"
        elif name in libraries.SETS_PATH:
            kind = "path"
        if kind in ("environment", "path"):
            run.effects.prepares.add(kind)
        run.impure(site)
        if run.statement and not run.worker:
            run.facts.state_changes.append(StateChange(name, run.event(site), kind, bool(run.imports.loading)))
        else:
            self._may_change_state(name, kind, site)

    def of_call(self, name: str, arguments: Arguments, site: Site) -> None:
        """Note the effects of a call of a library's function or class."""
        if name in libraries.GRADIENT_MODES:
            self._may_change_state(name, "gradients", site)
        if libraries.is_pure(name):
            return
        run = self.run
        run.impure(site, name)
        if not run.worker:
            run.facts.first_calls.setdefault(name, run.event(site).time)
        if libraries.may_write_modules(name) or self._helper_effects.get(name) == "files":
            run.effects.prepares.add("files")
        folder = run.translation.document.folder
        if folder and name.startswith("sys.path."):
            added = [folder / text for text in strings(arguments.everything()) if "\0" not in text]
            run.imports.finder.folders += added
        if change := self._sure_change(name, arguments, site):
            self.change_state(*change, site)
        elif short(name) not in _WARNING_FILTERS:
            self.of_use(name, site)

    def of_use(self, name: str, site: Site) -> None:
        """Note that a library's function or class may run, unless that is known to leave all state alone."""
        if name in libraries.GRADIENT_MODES:
            self._may_change_state(name, "gradients", site)
        elif package_of(name) not in (HELPERS, LOST) and not libraries.is_stateless(name):
            self._may_change_state(name, "unknown", site)

    def of_method(self, origin: str, method: str, site: Site) -> None:
        """Note a method of a library's object. It can change the library only if that object is the library's own."""
        qualified = f"{package_of(origin)}.{method}"
        is_setter = LIKELY_SETTER.match(method) is not None or method in MUTATORS
        if qualified in libraries.STATE_SETTERS or (is_setter and _is_handle(origin)):
            self.change_state(qualified, "call", site)
        elif origin in libraries.STATE_HANDLES and not libraries.is_stateless(qualified):
            self._may_change_state(qualified, "unknown", site)

    def of_assignment(self, target: Instance, site: Site) -> None:
        if _is_handle(target.origin):
            self.change_state(target.origin, "call", site)

    @contextmanager
    def with_block(self, managers: Values) -> Iterator[None]:
        """Note when the state that these context managers set is put back."""
        facts = self.run.facts
        for obj in instances(managers):
            if obj.origin in libraries.DEVICES and obj.site:
                self.change_state(obj.origin, "call", obj.site)
        sites = {obj.site for obj in instances(managers)}
        latest = facts.state_changes[-len(managers) :] if managers else []
        changes = [change for change in latest if change.event.site in sites and change.name in libraries.SCOPED_STATE]
        modes = sum(obj.origin in libraries.GRADIENT_MODES for obj in instances(managers))
        self._modes_entered += modes
        yield
        self._modes_entered -= modes
        for change in changes:
            facts.restored[change.event] = self.run.heap.tick()

    @property
    def records_gradients(self) -> bool:
        is_decorated = any(frame.function and frame.function.stops_gradients for frame in self.run.frames)
        return not self._modes_entered and not is_decorated

    def _may_change_state(self, name: str, kind: StateKind, site: Site) -> None:
        run = self.run
        event = run.event(site)
        if not run.statement and not run.worker:
            if run.unseen_since is None:
                return
            event = event._replace(time=run.unseen_since)
        change = StateChange(name, event, kind, bool(run.imports.loading))
        run.facts.possible_state_changes.setdefault((name, site.node, event.in_worker), change)

    def _sure_change(self, name: str, arguments: Arguments, site: Site) -> tuple[str, StateKind] | None:
        """The state that a call is known, or named, to change."""
        last = last_of(name)
        is_discarded = site.node in self.run.discarded
        if self._helper_effects.get(name) == "folder":
            return "os.chdir", "path"
        if name.startswith(_CAPTURE):
            return "contextlib.redirect_stdout", "call"
        if package_of(name) == HELPERS or name in libraries.GRADIENT_MODES:
            return None
        if name in libraries.SEEDS:
            return name, "seed"
        if target := _patched_by(name, arguments):
            return target, "call"
        if short(name) in _WARNING_FILTERS:
            # Until one makes an error of a warning, filters change only what goes to standard error.
            actions = constants(arguments.at(0, "action"))
            self._warnings_raise |= actions is None or "error" in actions
            return (name, "call") if self._warnings_raise else None
        mutates_member = last in MUTATORS and name.count(".") > 1 and (is_discarded or last.startswith(("pop", "set")))
        if libraries.sets_state(name) or mutates_member or (is_discarded and LIKELY_SETTER.match(last)):
            return name, "call"
        return None


def _is_handle(origin: str) -> bool:
    """Whether a call gives an object that belongs to its library, as an entry of one of the library's tables does."""
    is_entry = last_of(origin) in LOOKUPS and origin.count(".") > 1 and origin not in libraries.SETS_ENVIRONMENT
    return is_entry or origin in libraries.STATE_HANDLES


def _patched_by(name: str, arguments: Arguments) -> str | None:
    """The dotted name that a call such as `mock.patch` or `patch.object` replaces."""
    if "patch" not in name.split("."):
        return None
    first = arguments.at(0)
    targets = strings(first) or [obj.name for obj in first if isinstance(obj, External | Module)]
    return next(iter(targets), None)
