"""What a worker imports: each module must be known or read, and give the worker what it gave the parent."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jupyter_spawnsafe.analysis.facts import Launch, LibraryImport
from jupyter_spawnsafe.analysis.values.abstract import Module, Site
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.placement import Placement, is_star_import
from jupyter_spawnsafe.libraries import NOTEBOOK_ONLY
from jupyter_spawnsafe.libraries.distributions import may_be_local
from jupyter_spawnsafe.libraries.dotted import last_of, package_of
from jupyter_spawnsafe.syntax.tree import all_nodes, string_value


def unproved_imports(placement: Placement) -> Iterator[Blocker]:
    facts = placement.facts
    launches = [launch for launch in facts.launches if launch.differs_from_fork]
    if not launches:
        return
    last_start = max(start.time for launch in launches for start in launch.starts)
    for each in facts.library_imports:
        yield from _of_library(placement, each, launches, last_start)
    imported = {module: None for launch in launches for module in launch.modules}
    for node in placement.chosen:
        imported |= facts.effects[node].local_modules
    for module in imported:
        yield from _of_own_module(placement, module)
    for (module, name), values in facts.module_members.items():
        for event in changes_to(values):
            if module.loaded < event.time < last_start and not event.in_worker:
                yield Blocker(event.site, f"this may change `{module.name}.{name}`, which each worker would make anew")
                break
    for node in filter(is_star_import, placement.outline.owner):
        if node in facts.effects and not _is_star_in_step(placement, node, last_start):
            yield Blocker(placement.site(node), "workers would not have the names of this import when the parent has")


def looks_at_modules(launches: list[Launch]) -> bool:
    return any("modules" in launch.names_used and "sys" in launch.packages for launch in launches)


def _of_library(
    placement: Placement, each: LibraryImport, launches: list[Launch], last_start: int
) -> Iterator[Blocker]:
    module, event, _ = each
    if module.startswith(NOTEBOOK_ONLY) or not event.statement:
        return
    is_repeated = placement.is_hoisted(event.statement.node)
    if looks_at_modules(launches) and event.time < last_start and not _is_ever_hoisted(placement, module):
        yield Blocker(event.site, "workers look in `sys.modules`, and would not have imported this")
    elif may_be_local(module):
        # An import that may fail is of an optional package, and not of a file of the program's own.
        block = placement.outline.owner.get(event.statement.node)
        is_optional = block is not None and isinstance(block.node, ast.Try)
        is_used = any(package_of(module) in launch.packages for launch in launches)
        if not (is_optional and (is_repeated or is_used)) and (is_repeated or event.time < last_start):
            yield Blocker(
                event.site, f"`{package_of(module)}` was not read, and it is not known what importing it does"
            )
    elif "." in module and isinstance(event.site.node, ast.Import) and event.time < last_start:
        is_needed = any(_reaches_into(launch, module) for launch in launches)
        if is_needed and not _is_ever_hoisted(placement, module):
            yield Blocker(event.site, f"workers use `{module}`, and would not have imported it")


def _is_ever_hoisted(placement: Placement, module: str) -> bool:
    """Whether any import that workers repeat names a module."""
    same = (each.event.statement for each in placement.facts.library_imports if each.module == module)
    return any(statement and placement.is_hoisted(statement.node) for statement in same)


def _reaches_into(launch: Launch, module: str) -> bool:
    return package_of(module) in launch.origins and last_of(module) in launch.names_used


def _of_own_module(placement: Placement, module: Module) -> Iterator[Blocker]:
    if module.name == "__main__":
        return
    if module.import_effect:
        yield Blocker(module.import_effect, f"each worker would import `{module.name}`, and do this again")
    if site := _later_mention(placement, module):
        yield Blocker(site, f"this may change the file of `{module.name}`, which each worker would import anew")


def _later_mention(placement: Placement, module: Module) -> Site | None:
    """A statement with effects that names a module's file after its import."""
    facts = placement.facts
    file_name = re.compile(rf"\b{re.escape(last_of(module.name))}\.py\b")
    for block in placement.outline.blocks:
        effects = facts.effects.get(block.node)
        may_write = effects and effects.ended > module.loaded and effects.impurity
        if may_write and any(file_name.search(string_value(node) or "") for node in all_nodes(block.node)):
            return block.site
    return None


def _is_star_in_step(placement: Placement, node: ast.AST, last_start: int) -> bool:
    """Whether every worker has a star import's names if, and only if, the parent has them as that worker starts."""
    began = placement.facts.effects[node].began
    if placement.is_hoisted(node):
        return began < placement.first_start
    return began > last_start
