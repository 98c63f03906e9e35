"""Imports. A module that the document writes, or that lies beside it, is read; any other is only a name."""

from __future__ import annotations

import ast
import sys
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import LibraryImport, Remark
from jupyter_spawnsafe.analysis.finder import Found, ModuleFinder, is_file
from jupyter_spawnsafe.analysis.values.abstract import (
    ANY_KEY,
    UNKNOWN,
    Arguments,
    Module,
    Obj,
    Site,
    Values,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.documents.document import SourceError
from jupyter_spawnsafe.libraries import STAR_EXPORTS
from jupyter_spawnsafe.libraries.distributions import is_installed
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import ImportNode, imported_name, own_nodes
from jupyter_spawnsafe.syntax.tree import all_nodes
from jupyter_spawnsafe.translate.result import PlainCell

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter


class Imports:
    def __init__(self, run: Interpreter, finder: ModuleFinder) -> None:
        self.run = run
        self.finder = finder
        self.written: dict[str, PlainCell] = {}
        """The files that cells have written so far."""
        self.loading: list[Module] = []
        self.modules: dict[str, Module | None] = {}
        self._reported: set[str] = set()

    def write(self, path: str, code: PlainCell, site: Site) -> None:
        """Note a file that a cell writes. If it was imported before, only a spawned worker gets the new code."""
        for module in filter(None, self.modules.values()):
            if path in self.written and module.cell is self.written[path]:
                module.reassigned.setdefault("*", self.run.event(site)._replace(statement=site))
        self.written[path] = code

    def plain(self, node: ast.Import) -> None:
        site = self.run.site(node)
        for alias in node.names:
            target = alias.name if alias.asname else package_of(alias.name)
            self.module(alias.name, site)
            self.run.facts.library_modules.update((target, alias.name))
            self.run.store(imported_name(node, alias), self.module(target, site), site)

    def names(self, node: ast.ImportFrom) -> None:
        run, site, here = self.run, self.run.site(node), self.run.frame.module
        if node.module == "__future__":
            run.definitions.lazy_annotations |= here is run.main and "annotations" in [a.name for a in node.names]
            return
        name = _absolute_name(node, self.package_of(here))
        source = self.module(name, site) if name else ()
        for alias in node.names:
            if alias.name != "*":
                values = run.attributes.get(source, alias.name, site) if name else self.module(alias.name, site)
                run.store(imported_name(node, alias), values, site)
                if source and _lacks(source[0], alias.name):
                    self._note_if_missing(f"{name}.{alias.name}", site)
            elif source and isinstance(module := source[0], Module):
                here.stars += module.stars
                for key, values in list(module.attrs.items()):
                    if isinstance(key, str) and not key.startswith("_"):
                        run.store(key, present(values), site)
            else:
                here.stars.append(name)

    def package_of(self, module: Module) -> str:
        if module is self.run.main:
            return self.finder.package
        return module.name if module.is_package else module.name.rpartition(".")[0]

    def from_star(self, module: Module, name: str) -> Values:
        """A name that nothing binds comes from a star import, if there is one."""
        if not module.stars:
            return UNKNOWN
        if package := STAR_EXPORTS.get(name):
            return self.run.external(package)
        latest_first = dict.fromkeys(reversed(module.stars))
        return union(*(self.run.external(f"{source}.{name}") for source in latest_first))

    def member(self, package: Module, name: str, site: Site) -> Values:
        submodule = self._local(f"{package.name}.{name}", site) if package.is_package else None
        return (submodule,) if submodule else self.from_star(package, name)

    def module(self, name: str, site: Site) -> Values:
        if name == "__main__":
            return (self.run.main,)
        self.finder.expect(name, Path(site.cell.path))
        module = self._local(name, site)
        if not module and not is_installed(package_of(name)):
            self.run.effects.may_fail = self.run.effects.may_fail or site
        if module:
            return (module,)
        self._note_if_missing(name, site)
        if not self.run.worker:
            self.run.facts.library_imports.append(LibraryImport(name, self.run.event(site), bool(self.loading)))
        return self.run.external(name)

    def _note_if_missing(self, name: str, site: Site) -> None:
        """Report, once, an import that was not found though it is of the project's own code."""
        if name not in self._reported and self.finder.is_missing(name) and not self._is_optional(site):
            self._reported.add(name)
            message = f"`{name}` seems to be this project's own module, but it was not found, and so is not checked"
            self.run.facts.remark(Remark("unresolved-import", site, message))

    def _is_optional(self, site: Site) -> bool:
        """Whether an import stands in a `try` that has a handler."""
        attempts = (node for node in all_nodes(site.cell.tree) if isinstance(node, ast.Try) and node.handlers)
        return any(site.node in own_nodes(attempt.body) for attempt in attempts)

    def run_file(self, arguments: Arguments, site: Site) -> Values:
        """`%run`: a dict of the names that the file defines. Nothing, if it cannot be read."""
        paths = strings(arguments.at(0))
        if not paths or arguments.keywords:
            return ()
        try:
            code = self._file_to_run(paths[0])
        except SourceError:
            return ()
        if not code:
            return ()
        module = self._load(Module(self.run.heap.tick(), "__main__"), code)
        return (self.run.containers.copy(self.run.attributes.namespace(module, site), site),)

    def _local(self, name: str, site: Site) -> Module | None:
        """Import a module of the program's own, if that is what the name means."""
        run = self.run
        parent, _, last = name.rpartition(".")
        if package_of(name) in sys.stdlib_module_names or name.startswith("jupyter_spawnsafe"):
            return None
        package = self._local(parent, site) if parent else None
        if parent and not package:
            return None
        if not self.modules.get(name):
            try:
                found = self._find(name)
            except SourceError as error:
                run.give_up(site, f"the module `{name}` is not read: {error}")
                self._reported.add(name)
                return None
            if found:
                module = self.modules[name] = Module(run.heap.tick(), name)
                code, module.is_package = found
                run.facts.own_modules.append(module)
                self._load(module, code)
        if loaded := self.modules.get(name):
            run.effects.local_modules[loaded] = None
            if package and last not in package.attrs:
                run.heap.write_for_good(package.attrs, last, (loaded,))
        return loaded

    def _find(self, name: str) -> Found | None:
        stem = name.replace(".", "/")
        for relative, is_package in ((f"{stem}/__init__.py", True), (f"{stem}.py", False)):
            if code := self._written_as(relative):
                return Found(code, is_package)
        found = self.finder.find(name)
        if not found and any(f"/{stem}/" in f"/{path}" for path in self.written):
            return Found(None, is_package=True)
        return found

    def _written_as(self, relative: str) -> PlainCell | None:
        for path, code in reversed(self.written.items()):
            if f"/{path}".endswith(f"/{relative}"):
                return code
        return None

    def _file_to_run(self, path: str) -> PlainCell | None:
        relative = f"{PurePosixPath(path.removesuffix('.py'))}.py"
        if code := self._written_as(relative):
            return code
        for folder in self.finder.folders:
            if is_file(folder / relative):
                return self.finder.read(folder / relative)
        return None

    def _load(self, module: Module, cell: PlainCell | None) -> Module:
        run = self.run
        # Every process imports for itself, so an import is never taken back with the branch or worker around it.
        module.attrs.allocated = sys.maxsize
        if cell:
            run.extend_budget(cell)
            if self.finder.in_project:
                for statement in cell.tree.body:
                    run.facts.mentioned.update(run.scopes.of_statement(statement).attributes)
            self.loading.append(module)
            with run.entering(run.module_frame(module, cell)):
                for statement in cell.tree.body:
                    launches_before = len(run.facts.launches)
                    run.statements.execute(statement)
                    if not isinstance(statement, ImportNode):
                        module.starts_workers |= any(each.spawns for each in run.facts.launches[launches_before:])
            self.loading.pop()
            for importer in self.loading:
                importer.import_effect = importer.import_effect or module.import_effect
            module.cell = cell
            top_level = [part for part in own_nodes(cell.tree.body) if isinstance(part, ast.Attribute)]
            module.reads_environment = any(part.attr in ("environ", "getenv") for part in top_level)
        module.attrs.allocated = module.loaded = run.heap.tick()
        return module


def _lacks(package: Obj, name: str) -> bool:
    """Whether an own package, whose members are all known, has neither a member nor a module of this name."""
    if not isinstance(package, Module) or not package.is_package or not package.loaded or package.stars:
        return False
    is_open_ended = package.cell and any(word in package.cell.code for word in ("globals()", "sys.modules", "exec("))
    return not is_open_ended and package.attrs.keys().isdisjoint((name, "__getattr__", ANY_KEY)) and name[:2] != "__"


def _absolute_name(node: ast.ImportFrom, package: str) -> str:
    """The module of `from ... import`, in a module of `package`. Empty for `from . import` outside any."""
    parts = []
    if node.level and package:
        parts = [*package.split("."), "__init__"][: -node.level]
    if node.module:
        parts.append(node.module)
    return ".".join(parts)
