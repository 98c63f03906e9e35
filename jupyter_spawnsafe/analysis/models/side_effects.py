"""What library calls do outside the program's own objects: to library state, the environment and files."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import StateChange, StateKind
from jupyter_spawnsafe.analysis.values.abstract import Arguments, Site, strings
from jupyter_spawnsafe.libraries import knowledge as known
from jupyter_spawnsafe.libraries.knowledge import last_of, package_of, short

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

HELPERS = "<helper>"
"""The package of the functions that translated IPython syntax calls."""


class SideEffects:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.dropped: set[ast.AST] = set()
        """Expressions whose result is not used."""
        self._helpers = {f"{HELPERS}.{helper.name}": helper.effect for helper in run.translation.helpers}

    def change_state(self, name: str, kind: StateKind, site: Site) -> None:
        run = self.run
        if name.startswith(("os.environ", "os.putenv", "os.unsetenv", "dotenv.")):
            kind = "environment"
        elif name.startswith(("sys.path", "os.chdir", "site.addsitedir")):
            kind = "path"
        if kind in ("environment", "path"):
            run.effects.prepares.add(kind)
        run.impure(site)
        # A worker's own imports repeat what a module does as it loads.
        if not run.worker and not run.imports.loading and run.statement:
            run.facts.state_changes.append(StateChange(name, run.event(site), kind))

    def of_call(self, name: str, arguments: Arguments, site: Site) -> None:
        run, last, dropped = self.run, last_of(name), site.node in self.dropped
        run.impure(site, name)
        if known.may_write_modules(name) or self._helpers.get(name) == "files":
            run.effects.prepares.add("files")
        if run.imports.loading and name in known.NOISY:
            run.imports.loading[-1].noise = run.imports.loading[-1].noise or site
        if name.startswith("sys.path.") and (folder := run.translation.document.folder):
            run.imports.search_path += [folder / text for text in strings(arguments.everything()) if "\0" not in text]

        if self._helpers.get(name) == "folder":
            self.change_state("os.chdir", "path", site)
        elif short(name) in known.STATE_SETTERS or (last in known.MUTATORS and dropped and name.count(".") > 1):
            self.change_state(name, "call", site)
        elif "patch" in name.split(".") and (targets := strings(arguments.at(0)) or _names(arguments)):
            self.change_state(targets[0], "call", site)
        elif package_of(name) == "warnings" and "error" not in strings(arguments.at(0, "action")):
            return  # Other filters change only what goes to standard error.
        elif (known.LIKELY_SETTER if dropped else known.SURE_SETTER).match(last) and package_of(name) != HELPERS:
            self.change_state(name, "seed" if "seed" in last or last in known.SEEDS_EVERYTHING else "call", site)


def _names(arguments: Arguments) -> list[str]:
    return [name for obj in arguments.at(0) if (name := getattr(obj, "name", ""))]
