"""What calls may have set where the comparison cannot look: in a package's C code, or in its weak tables."""

from __future__ import annotations

import sys
import weakref
from types import FunctionType

from jupyter_spawnsafe.objects.contents import is_class
from jupyter_spawnsafe.runtime.errors import warn_once
from jupyter_spawnsafe.runtime.library_state import call_settings, library_calls
from jupyter_spawnsafe.runtime.library_state.reach import looks_like_a_setting
from jupyter_spawnsafe.runtime.library_state.subjects import is_standard, packages_named_by
from jupyter_spawnsafe.runtime.pickling.changes import assignment_on_result
from jupyter_spawnsafe.runtime.process.user_modules import holds_own_code, is_compiled, scope_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_spawnsafe.runtime.library_state.bytecode import Scan
    from jupyter_spawnsafe.runtime.library_state.library_calls import LibraryCall
    from jupyter_spawnsafe.runtime.library_state.results import SetOnResult
    from jupyter_spawnsafe.runtime.library_state.subjects import Packages
    from jupyter_spawnsafe.runtime.pickling.changes import Change

_CARRIED_ELSEWHERE = ("environ", "logging", "setLevel", "warnings")
REPAIR = "Make the call in each worker: in an initializer or a worker_init_fn."


class UnseenState:
    def __init__(
        self, packages: Packages, calls: list[LibraryCall], changed: set[str], changed_names: set[tuple[str, str]]
    ) -> None:
        """The comparison has found a setting in the `changed` packages, and a difference under the `changed_names`."""
        self._packages = packages
        self._calls = calls
        self._changed = changed
        self._changed_names = {(package, _plain(name)) for package, name in changed_names}

    def carry_settings_on_results(self, scan: Scan) -> list[Change]:
        """The changes for those that can be repeated. The others draw a warning if they may be lost."""
        changes = []
        found = library_calls.set_on_results(scan)
        # A variable that is good for more than setting holds an object of the user's own, which is pickled as any is.
        used = scan.calls.results.used | {(each.module, each.variable) for _, each in found if _is_work(each)}
        for call, setting in found:
            if call.is_carried or _is_work(setting):
                continue
            change = self._repeat_assignment(call, setting)
            if change is not None:
                changes.append(change)
                continue
            is_used = (setting.module, setting.variable) in used or setting.variable in scan.read_in_functions
            is_own = is_used or is_class(call.target)
            if call.is_made_by_the_parent and not (setting.variable and is_own) and self._may_be_lost(call, setting):
                text = f"workers will not see what {setting} has set, if {call.package} keeps it in C"
                warn_once(f"{text}. {REPAIR}", str(setting))
        return changes

    def _repeat_assignment(self, call: LibraryCall, setting: SetOnResult) -> Change | None:
        """Carry an attribute of the one object that a getter always returns."""
        if setting.is_call or setting.variable:  # A getter whose result is kept may make or take something.
            return None
        is_a_global = call.target is scope_of(sys.modules[call.module]).get(call.name)
        is_a_getter = is_a_global and setting.getter[-1].lower().startswith("get")
        if not is_a_getter or not self._packages.may_be_compared(call.package):
            return None
        try:
            owner = call.target()
            is_the_only_one = owner is call.target()
            value = getattr(owner, setting.name)
        except Exception:  # So the statement has not run, or what it set cannot be read back.
            return None
        return assignment_on_result(call.module, call.name, setting.name, value) if is_the_only_one else None

    def _may_be_lost(self, call: LibraryCall, setting: SetOnResult) -> bool:
        """Whether the package has a place in C for it, and the comparison has found nothing of its name."""
        if not self._packages.is_unknown(call.package) or not self._has_native_parts(call.package):
            return False
        names = {_plain(setting.name), _plain(setting.name).removeprefix("set")}
        return all((call.package, name) not in self._changed_names for name in names)

    def warn_of_native_settings(self, scan: Scan) -> None:
        in_functions = {call.package for call in self._calls if call.site.chain[0] in scan.read_in_functions}
        for call in self._calls:
            if not (call.is_made_by_the_parent and call.site.is_statement):
                continue
            if self._sets_native_state(call):
                text = f"workers will not see what {call.site} has set, because {call.package} keeps it in C"
            elif call.package in in_functions and self._may_set_native_state(call):
                text = f"workers will not see anything that {call.site} has left in the C code of {call.package}"
            else:
                continue
            warn_once(f"{text}. {REPAIR}", str(call.site))

    def warn_of_weak_listeners(self) -> None:
        """Event systems keep their listeners in weak tables, which the comparison leaves out."""
        for call in self._calls:
            if not call.is_made_by_the_parent or call.is_carried or not self._packages.is_unknown(call.package):
                continue
            scope = scope_of(sys.modules.get(call.site.module))
            for name in sorted(call.site.given):
                if _is_held_weakly(scope.get(name)):
                    text = f"workers may not call `{name}`, which {call.site} has put in a weak table of {call.package}"
                    warn_once(f"{text}. {REPAIR}", str(call.site))

    def _may_set_native_state(self, call: LibraryCall) -> bool:
        """Whether a call with no setter's name, such as `duckdb.sql("create ...")`, is made for an effect in C."""
        if call.is_carried or not self._packages.is_unknown(call.package) or not call.acts_on_its_package:
            return False
        return call.is_native or bool(call.reach.natives)

    def _sets_native_state(self, call: LibraryCall) -> bool:
        if not call.is_setting or call.is_carried or not self._packages.may_be_compared(call.package):
            return False
        if call.is_native:
            return not (is_standard(call.package) and call.package in self._changed)
        natives = [name for name in call.reach.natives if not call_settings.is_carried(call.module, name)]
        if any(map(looks_like_a_setting, natives)):
            return True
        if is_standard(call.package) or not self._changed.isdisjoint(call.packages):
            return False
        # Nothing has changed in sight. So the call did nothing, set what is another's, or reached C in some other way.
        acts_elsewhere = not all(each == call.package or is_standard(each) for each in call.packages)
        if acts_elsewhere or not call.reach.words.isdisjoint(_CARRIED_ELSEWHERE):
            return bool(natives)
        return bool(natives) or self._has_native_parts(call.package)

    def _has_native_parts(self, package: str) -> bool:
        modules = self._packages.modules[package]
        uses_ctypes = any(not packages_named_by(name).isdisjoint(("ctypes", "cffi")) for name in modules)
        return uses_ctypes or any(map(is_compiled, modules))


def _is_work(setting: SetOnResult) -> bool:
    return setting.is_call and not looks_like_a_setting(setting.name)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _is_held_weakly(value: object) -> bool:
    """Whether a function of the user's has a weak reference other than those that its token brings."""
    if type(value) is not FunctionType or not holds_own_code(value):
        return False
    callbacks = [reference.__callback__ for reference in weakref.getweakrefs(value) if type(reference) is weakref.ref]
    return any(not isinstance(callback, weakref.finalize) for callback in callbacks)
