"""What library calls do outside the program's own objects: to library state, the environment and files."""

from __future__ import annotations

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import StateChange, StateKind
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import Arguments, External, Module, Site, strings
from jupyter_spawnsafe.libraries.any_library import LIKELY_SETTER, MUTATORS, SEEDS_EVERYTHING, SURE_SETTER
from jupyter_spawnsafe.libraries.dotted import last_of, package_of

HELPERS = "<helper>"
"""The package of the functions that translated IPython syntax calls."""


class SideEffects:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self._helper_effects = {f"{HELPERS}.{helper.name}": helper.effect for helper in run.translation.helpers}

    def change_state(self, name: str, kind: StateKind, site: Site) -> None:
        run = self.run
        if name in libraries.SETS_ENVIRONMENT:
            kind = "environment"
        elif name in libraries.SETS_PATH:
            kind = "path"
        if kind in ("environment", "path"):
            run.effects.prepares.add(kind)
        run.impure(site)
        # A worker's own imports repeat what a module does as it loads.
        if not run.worker and not run.imports.loading and run.statement:
            run.facts.state_changes.append(StateChange(name, run.event(site), kind))

    def of_call(self, name: str, arguments: Arguments, site: Site) -> None:
        """Note the effects of a call that is not known to be pure."""
        run = self.run
        run.impure(site, name)
        if libraries.may_write_modules(name) or self._helper_effects.get(name) == "files":
            run.effects.prepares.add("files")
        if run.imports.loading and name in libraries.VISIBLE_EFFECTS:
            module = run.imports.loading[-1]
            module.import_effect = module.import_effect or site
        folder = run.translation.document.folder
        if folder and name.startswith("sys.path."):
            run.imports.search_path += [folder / text for text in strings(arguments.everything()) if "\0" not in text]
        self._note_setter(name, arguments, site)

    def _note_setter(self, name: str, arguments: Arguments, site: Site) -> None:
        last = last_of(name)
        is_discarded = site.node in self.run.discarded
        mutates_member = last in MUTATORS and is_discarded and name.count(".") > 1
        setter_names = LIKELY_SETTER if is_discarded else SURE_SETTER
        if self._helper_effects.get(name) == "folder":
            self.change_state("os.chdir", "path", site)
        elif name in libraries.STATE_SETTERS or mutates_member:
            self.change_state(name, "call", site)
        elif target := _patched_by(name, arguments):
            self.change_state(target, "call", site)
        elif package_of(name) == "warnings" and "error" not in strings(arguments.at(0, "action")):
            return  # Other filters change only what goes to standard error.
        elif setter_names.match(last) and package_of(name) != HELPERS:
            is_seed = "seed" in last or last in SEEDS_EVERYTHING
            self.change_state(name, "seed" if is_seed else "call", site)


def _patched_by(name: str, arguments: Arguments) -> str | None:
    """The dotted name that a call such as `mock.patch` or `patch.object` replaces."""
    if "patch" not in name.split("."):
        return None
    first = arguments.at(0)
    targets = strings(first) or [obj.name for obj in first if isinstance(obj, External | Module)]
    return next(iter(targets), None)
