"""The changes that give a worker what calls have set in installed packages, and warnings for what they cannot."""

from __future__ import annotations

import sys
import weakref
from types import FunctionType

from jupyter_spawnsafe.objects.contents import is_class, is_module, is_native
from jupyter_spawnsafe.objects.ownership import FRONT_END_PACKAGES
from jupyter_spawnsafe.runtime.errors import describe, warn_once
from jupyter_spawnsafe.runtime.library_state import call_settings, edits, library_calls
from jupyter_spawnsafe.runtime.library_state.bytecode import LOCAL
from jupyter_spawnsafe.runtime.library_state.comparison import Comparison
from jupyter_spawnsafe.runtime.library_state.description import class_token
from jupyter_spawnsafe.runtime.library_state.fresh_import import baselines
from jupyter_spawnsafe.runtime.library_state.reach import (
    assigners,
    is_a_c_library,
    looks_like_a_setting,
    reach_of,
    users_of,
)
from jupyter_spawnsafe.runtime.library_state.subjects import Packages, is_standard, packages_named_by
from jupyter_spawnsafe.runtime.pickling.changes import Change, assignment, assignment_on_result
from jupyter_spawnsafe.runtime.process.user_modules import file_of, holds_own_code, is_installed, scope_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.bytecode import Scan
    from jupyter_spawnsafe.runtime.library_state.comparison import Difference
    from jupyter_spawnsafe.runtime.library_state.description import Path
    from jupyter_spawnsafe.runtime.library_state.fresh_import import Baseline
    from jupyter_spawnsafe.runtime.library_state.library_calls import LibraryCall
    from jupyter_spawnsafe.runtime.library_state.results import SetOnResult
    from jupyter_spawnsafe.runtime.pickling.changes import Place

_MOST_GLOBALS = 25
_MOST_CALLS_NAMED = 3
_CARRIED_ELSEWHERE = ("environ", "logging", "setLevel", "warnings")
REPAIR = "Make the call in each worker: in an initializer or a worker_init_fn."


class PackageState:
    def __init__(self, scan: Scan, own_modules: list[str], assigned: Collection[Place]) -> None:
        """What is at the `assigned` places is sent in another way."""
        self.changes: list[Change] = []
        self.singletons: dict[int, Place] = {}
        self.replaced: set[tuple[str, str]] = set()
        """The module and the qualified name of each place that holds another definition than importing gives."""
        self.made_later: set[tuple[str, str]] = set()
        """The same for each place where a call has put a definition, and importing leaves none."""
        self.put_later: set[int] = set()
        """The ids of the objects that stand where importing leaves None or nothing, whatever their names suggest."""
        self.left_to_import: list[str] = []
        self.changed: set[str] = set()
        """The packages in which something differs."""
        self._assigned = assigned
        self._strings = scan.strings
        self._changed_names: set[tuple[str, str]] = set()  # The package and the last attribute of each difference.
        self._packages = Packages()
        self._calls = library_calls.find(scan)
        self._named: dict[str, set[str]] = {}
        for call in self._calls:
            for module, names in self._packages.named_by(call).items():
                self._named.setdefault(module, set()).update(names)
        self._repeat_unused_imports(scan)
        subjects = self._packages.subjects(scan.modules, self._calls)
        known = baselines.of(subjects, own_modules)
        for subject in subjects:
            try:
                self._compare(known[subject.package])
            except Exception as error:  # Another thread may have changed what was being read.
                warn_once(f"workers may not see what calls have set in {subject.package} ({describe(error)})")
        self._add_patches(scan, {subject.package for subject in subjects if subject.is_whole})
        self._add_settings_on_results(scan)
        self._warn_of_native_settings(scan)
        self._warn_of_weak_listeners()

    def _add_patches(self, scan: Scan, compared: set[str]) -> None:
        """Repeat what a package of the notebook's has put into its standard modules, as one that fakes a clock does."""
        patchers = compared & {module.partition(".")[0] for module in scan.modules}
        if not patchers:
            return
        for module in sorted(name for name in scan.modules if is_standard(name.partition(".")[0])):
            for name, value in list(scope_of(sys.modules.get(module)).items()):
                if _package_that_defines(value) in patchers and (module, (name,)) not in self._assigned:
                    self.changes.append(assignment(module, (), {name: value}, is_certain=True))
                    self.replaced.add((module, name))

    def _add_settings_on_results(self, scan: Scan) -> None:
        found = library_calls.set_on_results(scan)
        # A variable that is good for more than setting holds an object of the user's own, which is pickled as any is.
        used = scan.calls.results.used | {(each.module, each.variable) for _, each in found if _is_work(each)}
        for call, setting in found:
            if call.is_carried or _is_work(setting) or self._repeat_assignment(call, setting):
                continue
            is_used = (setting.module, setting.variable) in used or setting.variable in scan.read_in_functions
            is_own = is_used or is_class(call.target)
            if call.is_made_by_the_parent and not (setting.variable and is_own) and self._may_be_lost(call, setting):
                text = f"workers will not see what {setting} has set, if {call.package} keeps it in C"
                warn_once(f"{text}. {REPAIR}", str(setting))

    def _repeat_assignment(self, call: LibraryCall, setting: SetOnResult) -> bool:
        """Carry an attribute of the one object that a getter always returns, and return whether that is done."""
        if setting.is_call or setting.variable:  # A getter whose result is kept may make or take something.
            return False
        is_a_global = call.target is scope_of(sys.modules[call.module]).get(call.name)
        is_a_getter = is_a_global and setting.getter[-1].lower().startswith("get")
        if not is_a_getter or not self._packages.may_be_compared(call.package):
            return False
        try:
            owner = call.target()
            is_the_only_one = owner is call.target()
            value = getattr(owner, setting.name)
        except Exception:  # So the statement has not run, or what it set cannot be read back.
            return False
        if is_the_only_one:
            self.changes.append(assignment_on_result(call.module, call.name, setting.name, value))
        return is_the_only_one

    def _may_be_lost(self, call: LibraryCall, setting: SetOnResult) -> bool:
        """Whether the package has a place in C for it, and the comparison has found nothing of its name."""
        if not self._packages.is_unknown(call.package) or not self._has_native_parts(call.package):
            return False
        names = {_plain(setting.name), _plain(setting.name).removeprefix("set")}
        return all((call.package, name) not in self._changed_names for name in names)

    def _repeat_unused_imports(self, scan: Scan) -> None:
        """An import whose name no code uses may be a plug-in's. A worker repeats it, once it has all that it needs."""
        used = {chain[0].removeprefix(LOCAL) for chain in scan.chains}
        for name, module, attribute in sorted(scan.imports):
            module = f"{module}.{attribute}" if attribute else module
            package = module.partition(".")[0]
            if name in used or not is_module(sys.modules.get(module)) or is_standard(package):
                continue
            if not is_installed(module) or not self._packages.may_be_compared(package):
                continue
            if self._packages.is_small(package):
                needed = sorted(self._packages.dependencies(package))
                self.changes += [_imports(each, [module], needed) for each in needed]
            if module != package:
                self.changes.append(_imports(package, [module]))

    def _compare(self, baseline: Baseline) -> None:
        package, is_whole = baseline.subject.package, baseline.subject.is_whole
        if baseline.plug_ins:
            self.changes.append(_imports(package, list(filter(_works_without_a_kernel, baseline.plug_ins))))
        if not (is_whole or self._named.keys() & baseline.modules.keys()):
            return

        def is_left_alone(module: str, path: Path) -> bool:
            if (module, path) in self._assigned or call_settings.is_carried(module, str(path[0])):
                return True
            return not is_whole and path[0] not in self._named.get(module, ())

        comparison = Comparison(baseline, is_left_alone, self._may_be_rebound)
        if is_whole:
            self.singletons |= comparison.singletons
        differences = [each for each in comparison.differences if not _stands_for_native_state(each)]
        if is_whole:
            differences = self._without_native_halves(package, differences)
        if len({(each.module, each.path[0]) for each in differences}) > _MOST_GLOBALS:
            # This is the working state of something like a compiler, of which a part is worse than none.
            differences = self._set_on_purpose(package, differences)
            self.left_to_import.append(f"the working state of {package}")
        if not differences:
            return
        if any(map(_shows_a_setting, differences)):
            self.changed.add(package)
        if is_whole:  # A flag that says "the plug-ins are loaded" is true only with the modules that the parent has.
            self.changes.append(_imports(package, list(filter(_works_without_a_kernel, baseline.modules))))
        # Flags come last, and go only if all else of their module does: they may say that the rest is there.
        by_module: dict[str, list[Change]] = {}
        for difference in sorted(differences, key=_is_flag):
            change = Change(difference.module, difference.label, *difference.call, value=difference.value)
            change.is_certain = False
            change.made_by = self._blame(difference)
            if _is_flag(difference):
                change.goes_with = by_module.get(difference.module, [])
            else:
                by_module.setdefault(difference.module, []).append(change)
            self.changes.append(change)
            self._changed_names.add((package, _plain(_last_name(difference))))
            if difference.is_put:
                self._note_definition(difference)

    def _without_native_halves(self, package: str, differences: list[Difference]) -> list[Difference]:
        """Leave out, with a warning, each container whose filling goes with a setting in C. It would say "done"."""
        kept = []
        for difference in differences:
            if not _goes_with_a_native_setter(difference):
                kept.append(difference)
                continue
            self.left_to_import.append(difference.label)
            made_by = self._blame(difference) or f"a call into {package}"
            text = f"workers will not see what {made_by} has set, because {package} keeps a part of it in C"
            warn_once(f"{text}. {REPAIR}", made_by)
        return kept

    def _note_definition(self, difference: Difference) -> None:
        value: Any = difference.value
        place = (difference.module, ".".join(map(str, difference.path)))
        if difference.was_unset:
            self.put_later.add(id(value))
        if not difference.was_unset and type(value) is FunctionType:
            self.replaced.add(place)
        elif difference.was_unset and (type(value) is FunctionType or (is_class(value) and not is_native(value))):
            self.made_later.add(place)

    def _set_on_purpose(self, package: str, differences: list[Difference]) -> list[Difference]:
        """Those in what is named by the calls that the notebook makes for their effect, or added under its words."""
        calls = [call for call in self._calls if self._reaches(call, package)]
        names = {name for call in calls for name in (call.name, *call.reach.words)}
        words = self._strings if calls else ()
        return [
            each
            for each in differences
            if each.path[0] in names or each.path[-1] in names or (each.was_unset and _last_name(each) in words)
        ]

    def _may_be_rebound(self, module: str, name: str) -> bool:
        """Whether one of the notebook's calls may have put another object in a global."""
        package = module.partition(".")[0]
        calls = [call for call in self._calls if call.package == package]
        return name in assigners(module) and any(call.reach.writes and name in call.reach.words for call in calls)

    def _blame(self, difference: Difference) -> str:
        """The notebook's calls that may have made a difference. It is "" for what a package made for its own use."""
        package = difference.module.partition(".")[0]
        if package == "copyreg":  # Without its reducer an object is refused, which is not silent.
            return ""
        calls = [call for call in self._calls if call.package == package or self._reaches(call, package)]
        names = {step for step in difference.path if type(step) is str}
        direct = [call for call in calls if call.name in names or difference.path[0] in call.reach.words]
        for_effect = [call for call in calls if call.is_setting or call.site.is_statement]
        likeliest = [call for call in direct if call in for_effect] or direct or for_effect
        if not difference.was_unset:
            likeliest = likeliest or calls
        sites = list(dict.fromkeys(str(call.site) for call in likeliest))
        return " or ".join(sites[-_MOST_CALLS_NAMED:])

    def _reaches(self, call: LibraryCall, package: str) -> bool:
        return (call.is_setting or call.site.is_statement) and not call.is_carried and package in call.packages

    def _warn_of_native_settings(self, scan: Scan) -> None:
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

    def _warn_of_weak_listeners(self) -> None:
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
            return not (is_standard(call.package) and call.package in self.changed)
        natives = [name for name in call.reach.natives if not call_settings.is_carried(call.module, name)]
        if any(map(looks_like_a_setting, natives)):
            return True
        if is_standard(call.package) or not self.changed.isdisjoint(call.packages):
            return False
        # Nothing has changed in sight. So the call did nothing, set what is another's, or reached C in some other way.
        acts_elsewhere = not all(each == call.package or is_standard(each) for each in call.packages)
        if acts_elsewhere or not call.reach.words.isdisjoint(_CARRIED_ELSEWHERE):
            return bool(natives)
        return bool(natives) or self._has_native_parts(call.package)

    def _has_native_parts(self, package: str) -> bool:
        modules = self._packages.modules[package]
        uses_ctypes = any(not packages_named_by(name).isdisjoint(("ctypes", "cffi")) for name in modules)
        return uses_ctypes or any(map(_is_compiled, modules))


def _is_work(setting: SetOnResult) -> bool:
    return setting.is_call and not looks_like_a_setting(setting.name)


def _last_name(difference: Difference) -> str:
    """The attribute or the key that differs."""
    step = difference.path[-1]
    return step if isinstance(step, str) else str(step[1])


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _is_held_weakly(value: object) -> bool:
    """Whether a function of the user's has a weak reference other than those that its token brings."""
    if type(value) is not FunctionType or not holds_own_code(value):
        return False
    callbacks = [reference.__callback__ for reference in weakref.getweakrefs(value) if type(reference) is weakref.ref]
    return any(not isinstance(callback, weakref.finalize) for callback in callbacks)


def _package_that_defines(value: Any) -> str:
    if type(value) is FunctionType:
        return str(value.__globals__.get("__name__")).partition(".")[0]
    return class_token(value)[0].partition(".")[0] if is_class(value) else ""


def _imports(package: str, names: list[str], once_imported: Collection[str] = ()) -> Change:
    return Change(
        package, f"the import of {names[0] if names else package}", edits.import_quietly, names, once_imported
    )


def _works_without_a_kernel(module: str) -> bool:
    return packages_named_by(module).isdisjoint(FRONT_END_PACKAGES)


def _shows_a_setting(difference: Difference) -> bool:
    """Loading a C library sets nothing in sight, and a list made of a set has its own order in each process."""
    return not (is_a_c_library(difference.value) or difference.is_only_order)


def _is_compiled(module: str) -> bool:
    return not (file_of(sys.modules.get(module)) or ".py").endswith((".py", ".pyc"))


def _is_flag(difference: Difference) -> bool:
    return difference.value is True and len(difference.path) <= 2


def _stands_for_native_state(difference: Difference) -> bool:
    """Whether a global says that a function has set up its package's C code, which a worker must do for itself."""
    if not _is_flag(difference) or len(difference.path) > 1:
        return False
    if _is_compiled(difference.module):  # Its functions cannot be read.
        return True
    functions = assigners(difference.module).get(str(difference.path[0]), [])
    return any(reach_of(function).natives and not function.__code__.co_argcount for function in functions)


def _goes_with_a_native_setter(difference: Difference) -> bool:
    if len(difference.path) > 1 or type(difference.value) is not list or difference.is_only_order:
        return False
    reaches = map(reach_of, users_of(difference.module, str(difference.path[0])))
    return any(reach.writes and any(map(looks_like_a_setting, reach.natives)) for reach in reaches)
