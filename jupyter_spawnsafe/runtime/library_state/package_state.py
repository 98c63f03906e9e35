"""The changes that give a worker what calls have set in installed packages, and warnings for what they cannot."""

from __future__ import annotations

import sys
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
from jupyter_spawnsafe.runtime.library_state.unseen_state import REPAIR, UnseenState
from jupyter_spawnsafe.runtime.pickling.changes import Change, assignment
from jupyter_spawnsafe.runtime.process.user_modules import is_compiled, is_installed, scope_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.bytecode import Scan
    from jupyter_spawnsafe.runtime.library_state.comparison import Difference
    from jupyter_spawnsafe.runtime.library_state.description import Path
    from jupyter_spawnsafe.runtime.library_state.fresh_import import Baseline
    from jupyter_spawnsafe.runtime.library_state.library_calls import LibraryCall
    from jupyter_spawnsafe.runtime.pickling.changes import Place

_MOST_GLOBALS = 25
_MOST_CALLS_NAMED = 3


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
        unseen = UnseenState(self._packages, self._calls, self.changed, self._changed_names)
        self.changes += unseen.carry_settings_on_results(scan)
        unseen.warn_of_native_settings(scan)
        unseen.warn_of_weak_listeners()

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
            self._changed_names.add((package, _last_name(difference)))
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


def _last_name(difference: Difference) -> str:
    """The attribute or the key that differs."""
    step = difference.path[-1]
    return step if isinstance(step, str) else str(step[1])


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


def _is_flag(difference: Difference) -> bool:
    return difference.value is True and len(difference.path) <= 2


def _stands_for_native_state(difference: Difference) -> bool:
    """Whether a global says that a function has set up its package's C code, which a worker must do for itself."""
    if not _is_flag(difference) or len(difference.path) > 1:
        return False
    if is_compiled(difference.module):  # Its functions cannot be read.
        return True
    functions = assigners(difference.module).get(str(difference.path[0]), [])
    return any(reach_of(function).natives and not function.__code__.co_argcount for function in functions)


def _goes_with_a_native_setter(difference: Difference) -> bool:
    if len(difference.path) > 1 or type(difference.value) is not list or difference.is_only_order:
        return False
    reaches = map(reach_of, users_of(difference.module, str(difference.path[0])))
    return any(reach.writes and any(map(looks_like_a_setting, reach.natives)) for reach in reaches)
