"""The way into the analysis: wires its parts together, and runs them over a document. See docs/analysis.md."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jupyter_spawnsafe.analysis.facts import Facts, GlobalRead, Launch, Remark
from jupyter_spawnsafe.analysis.facts.queries import values_ever
from jupyter_spawnsafe.analysis.finder import ModuleFinder
from jupyter_spawnsafe.analysis.interpreter.attributes import origin_of
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.library_functions import LibraryCalls
from jupyter_spawnsafe.analysis.models.side_effects import HELPERS
from jupyter_spawnsafe.analysis.values.abstract import (
    Arguments,
    Class,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Site,
    Values,
    class_of,
    present,
    union,
)
from jupyter_spawnsafe.analysis.values.graph import changes_to, parts_of, spread_escapes
from jupyter_spawnsafe.analysis.values.heap import history_of, value_at
from jupyter_spawnsafe.analysis.workers.activity import Activity
from jupyter_spawnsafe.analysis.workers.channels import Channels
from jupyter_spawnsafe.analysis.workers.executed import WorkerCode, record_value
from jupyter_spawnsafe.analysis.workers.hazards import find_hazards
from jupyter_spawnsafe.analysis.workers.launches import Launches
from jupyter_spawnsafe.analysis.workers.loaders import Loaders
from jupyter_spawnsafe.analysis.workers.pickled import is_importable
from jupyter_spawnsafe.analysis.workers.processes import Processes, roots_of
from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.libraries.distributions import is_installed
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.tree import all_nodes
from jupyter_spawnsafe.translate.result import PlainCell, Translation

INSTANCES_TRIED = 3
"""On how many of a class's latest instances a method that nothing calls is run."""


class Position(NamedTuple):
    """Where a function stands. Unlike its node, this is the same in every process."""

    path: str
    line: int
    column: int

    @classmethod
    def of(cls, site: Site) -> Position:
        return cls(site.cell.path, site.node.lineno, site.node.col_offset)


@deep_stack
def analyse(translation: Translation, finder: ModuleFinder | None = None) -> Facts:
    """Analyse a document as the main file of a program. Without a `finder`, its modules are those beside it."""
    folder = translation.document.folder
    return _analyse(translation, finder or ModuleFinder([folder] if folder else []), (), ())


@deep_stack
def analyse_modules(
    empty: Translation, finder: ModuleFinder, names: Sequence[str], called: Collection[Position]
) -> Facts:
    """Analyse modules with no program around them. The functions in `called` have been seen with their real callers."""
    return _analyse(empty, finder, names, called)


def _analyse(
    translation: Translation, finder: ModuleFinder, modules: Sequence[str], called: Collection[Position]
) -> Facts:
    run = Interpreter(translation, _prelude(translation), finder)
    processes = Processes(run)
    loaders = Loaders(run, processes)
    channels = Channels(run, processes)
    library_calls = LibraryCalls(run, Launches(run, processes, loaders, channels))
    activity = Activity(run, processes, loaders, channels)
    run.libraries = library_calls
    run.observer = activity

    _index_names(run)
    _run_cells(run)
    tried = {run.main, *_import_modules(run, modules)}
    _count_as_called(run.facts, called)
    processes.lifetimes.waited()
    _doubt_abandoned_loaders(run.facts)
    processes.start_unused(0)
    _try_uncalled(run, processes, tried)
    _follow_lent_methods(run)
    spread_escapes(run.escaped)
    _record_later_values(run)
    _record_class_attributes(run)
    _report_unread_imports(run.facts, finder)
    _report_assignments_by_name(run.facts, library_calls.builtins.global_views)
    find_hazards(run.facts, activity)
    return run.facts


def _prelude(translation: Translation) -> PlainCell:
    code = "\n".join(translation.imports)
    lines = tuple(range(1, code.count("\n") + 2))
    return PlainCell(translation.document.name, Cell(None, "code", code), code, ast.parse(code), lines)


def _index_names(run: Interpreter) -> None:
    """Collect every binding of a global and every attribute name, also in code that never runs."""
    facts = run.facts
    for cell in (facts.prelude, *run.translation.cells):
        for statement in cell.tree.body:
            site = Site(cell, statement)
            scope = run.scopes.of_statement(statement)
            facts.mentioned.update(scope.attributes)
            for name, nodes in scope.bound.items():
                facts.bindings.setdefault(name, []).extend((node, site) for node in nodes)
            for name, node in scope.global_writes.items():
                facts.bindings.setdefault(name, []).append((node, site))


def _run_cells(run: Interpreter) -> None:
    translation = run.translation
    run.statements.block(run.facts.prelude.tree.body)
    for helper in translation.helpers:
        run.heap.write(run.main.attrs, helper.name, run.external(f"{HELPERS}.{helper.name}"))
    written = {file.after: file for file in translation.written}
    for index, cell in enumerate(translation.cells):
        run.frame = run.module_frame(run.main, cell)
        for statement in cell.tree.body:
            run.renew_budget()
            run.statements.execute(statement)
        if file := written.get(index):
            run.imports.write(file.path, file.module, Site(cell, cell.tree.body[-1]))
            nodes = all_nodes(file.module.tree)
            run.facts.mentioned.update(node.attr for node in nodes if isinstance(node, ast.Attribute))


def _import_modules(run: Interpreter, names: Sequence[str]) -> list[Obj]:
    """Import modules, and give those whose functions are worth trying."""
    site = run.site(ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0))
    modules: list[Obj] = []
    for name in names:
        run.guarded = True
        run.renew_budget()
        modules += run.imports.module(name, site)
    codes = {module: module.cell for module in modules if isinstance(module, Module)}
    return [module for module, code in codes.items() if code and run.imports.finder.leads_to_workers(code)]


def _count_as_called(facts: Facts, called: Collection[Position]) -> None:
    if called:
        for node, (definition, *_) in facts.definitions.items():
            if Position.of(definition.site) in called:
                facts.called[node] = definition.site


def _doubt_abandoned_loaders(facts: Facts) -> None:
    """Mark each loader that was replaced before we saw it used. It has most likely never started a worker."""
    unused = [launch for launch in facts.launches if launch.api.kind == "loader" and not launch.starts]
    if not unused:
        return
    kept = set(parts_of(facts.main.attrs.everything()))
    once_named = {obj for name in facts.main.attrs.history or () for obj in values_ever(facts, str(name))}
    for launch in unused:
        if launch.owner in once_named and launch.owner not in kept:
            launch.doubts.append("abandoned")


def _try_uncalled(run: Interpreter, processes: Processes, modules: Collection[Obj]) -> None:
    """Run, on unknown arguments and to no lasting effect, the code that only a library or a later cell calls."""
    run.guarded = True
    statements = (statement for cell in run.translation.cells for statement in cell.tree.body)
    named = {name for statement in statements for name in run.scopes.of_statement(statement).used}
    for definitions in list(run.facts.definitions.values()):
        definition = definitions[-1]
        if definition.frame.module not in modules:
            continue
        is_decorated = bool(getattr(definition.site.node, "decorator_list", ()))
        can_be_reached = is_decorated or definition.qualname in named or not definition.qualname.isidentifier()
        run.unseen_since = definition.allocated if can_be_reached else None
        if isinstance(definition, Class):
            if is_importable(definition) or "<locals>" in definition.qualname:
                _try_methods(run, processes, definition)
        elif isinstance(definition, Function) and definition.frame.kind != "class":
            is_replaced = definition.qualname.isidentifier() and not is_importable(definition)
            if not is_replaced or definition in run.facts.worker_definitions:
                _try_function(run, processes, definition, ())


def _try_methods(run: Interpreter, processes: Processes, cls: Class) -> None:
    methods = [obj for obj in cls.attrs.everything() if isinstance(obj, Function) and obj.node not in run.facts.called]
    with run.heap.trial():
        launches_before = len(run.facts.launches)
        if methods and not cls.instances:
            run.renew_budget()
            run.calls.instantiate(cls, Arguments(), cls.site)
        for method in methods:
            _try_function(run, processes, method, _receiver(method, cls))
        processes.start_unused(launches_before)


def _receiver(method: Function, cls: Class) -> Values:
    if method.binding == "static":
        return ()
    if method.binding == "class":
        return (cls,)
    return tuple(cls.instances[-INSTANCES_TRIED:])


def _try_function(run: Interpreter, processes: Processes, function: Function, receiver: Values) -> None:
    if function.node in run.facts.called:
        return
    run.renew_budget()
    arguments = Arguments([receiver] if receiver else [], guessed=True)
    with run.heap.trial():
        launches_before = len(run.facts.launches)
        run.calls.call((function,), arguments, function.site)
        processes.start_unused(launches_before)


def _follow_lent_methods(run: Interpreter) -> None:
    """Count every method of a workers' class as theirs, if a library has had an instance and may call it unnamed."""
    for cls in list(run.facts.lent_classes):
        if launch := run.facts.worker_definitions.get(cls):
            methods = tuple(obj for obj in cls.attrs.everything() if isinstance(obj, Function))
            ordinary = tuple(method for method in methods if not method.qualname.endswith("__"))
            WorkerCode(run, launch, launch.made.site, "start").follow(ordinary)


def _record_later_values(run: Interpreter) -> None:
    """Note each global's value at every start: a script sends it also to the workers that do not read it."""
    variables = run.main.attrs
    start_times = sorted(start.time for start in run.facts.starts if not start.in_worker)
    for read in list(run.facts.reads.values()):
        for write_time, _ in list(history_of(variables, read.name)):
            next_start = bisect_right(start_times, write_time)
            if next_start < len(start_times):
                values = value_at(variables, read.name, start_times[next_start])
                unrecorded = tuple(obj for obj in values if obj not in read.values)
                record_value(run, read, unrecorded, next(iter(read.launches)))


def _record_class_attributes(run: Interpreter) -> None:
    """Note the attributes of workers' classes that change, and what would stop a script from sending them."""
    for cls, launch in list(run.facts.worker_definitions.items()):
        if not isinstance(cls, Class) or not cls.qualname.isidentifier():
            continue
        for name in dict.fromkeys((*cls.attrs, *cls.assigned)):
            if not isinstance(name, str):
                continue
            values = present(union(cls.attrs.get(name, ()), cls.assigned.get(name, ())))
            data = [obj for obj in values if isinstance(obj, Instance)]
            if name in cls.assigned or changes_to(data):
                read = GlobalRead(f"{cls.qualname}.{name}", cls.site)
                read.launches[launch] = None
                record_value(run, read, values, launch)
                run.facts.class_attributes.setdefault(cls, {})[name] = read


def _report_unread_imports(facts: Facts, finder: ModuleFinder) -> None:
    """Report the modules that were neither found nor are known, and whose code or objects reach workers.

    All of a project's files are known, so there such a module is an installed one. It matters only if it supplies the
    very dataset or function that workers are given.
    """
    launches = [launch for launch in facts.launches if launch.differs_from_fork]
    used = {package for launch in launches for package in launch.packages}
    if finder.knows_all_files():
        used &= {package_of(origin_of((obj,))) for obj in _given_to_workers(facts, launches)}
    for module, event, _ in facts.library_imports:
        package = package_of(module)
        if package in used and not is_installed(package):
            used.remove(package)
            message = f"workers use `{package}`, which is neither a library that is known nor a module that was found"
            facts.remark(Remark("unread-import", event.site, message))


def _given_to_workers(facts: Facts, launches: list[Launch]) -> Values:
    roots = (values for launch in launches for _, values in roots_of(launch))
    functions = tuple(obj for obj in facts.in_messages if isinstance(obj, External))
    return tuple(obj for obj in union(functions, *roots) if not class_of(obj))


def _report_assignments_by_name(facts: Facts, global_views: list[Instance]) -> None:
    for view in global_views:
        if view.site and any(event.statement for event in view.changes):
            facts.remark(Remark("assigned-by-name", view.site, "globals are assigned here by computed names"))
