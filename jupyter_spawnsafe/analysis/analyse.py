"""The way into the analysis."""

from __future__ import annotations

import ast
from bisect import bisect_right

from jupyter_spawnsafe.analysis.facts import Facts, Remark
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.side_effects import HELPERS
from jupyter_spawnsafe.analysis.values.abstract import Arguments, Class, Function, Site, Values
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.analysis.values.heap import value_at
from jupyter_spawnsafe.analysis.workers.executed import record_value
from jupyter_spawnsafe.analysis.workers.hazards import find_hazards
from jupyter_spawnsafe.analysis.workers.pickled import is_importable
from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.translate.result import PlainCell, Translation


@deep_stack
def analyse(translation: Translation) -> Facts:
    code = "\n".join(translation.imports)
    lines = tuple(range(1, code.count("\n") + 2))
    prelude = PlainCell(translation.document.name, Cell(None, "code", code), code, ast.parse(code), lines)
    run = Interpreter(translation, prelude)
    _index_names(run, (prelude, *translation.cells))
    run.statements.block(prelude.tree.body)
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
            run.facts.mentioned |= {node.attr for node in ast.walk(file.module.tree) if isinstance(node, ast.Attribute)}

    run.lifetimes.waited()
    _doubt_abandoned_loaders(run)
    run.workers.start_unused(0)
    _try_uncalled(run)
    _record_later_values(run)
    for view in run.builtins.global_views:
        if view.site and any(event.statement for event in view.changes):
            run.facts.remark(Remark("assigned-by-name", view.site, "globals are assigned here by computed names"))
    find_hazards(run.facts, run.tasks)
    return run.facts


def _index_names(run: Interpreter, cells: tuple[PlainCell, ...]) -> None:
    bindings = run.facts.bindings
    for cell in cells:
        for statement in cell.tree.body:
            scope = run.scopes.of_statement(statement)
            run.facts.mentioned |= scope.attributes
            for name, nodes in scope.bound.items():
                bindings.setdefault(name, []).extend((node, Site(cell, statement)) for node in nodes)
            for name, node in scope.global_writes.items():
                bindings.setdefault(name, []).append((node, Site(cell, statement)))


def _doubt_abandoned_loaders(run: Interpreter) -> None:
    """A loader that was replaced before we saw it used has most likely never started a worker."""
    if unused := [launch for launch in run.facts.launches if launch.api.kind == "loader" and not launch.starts]:
        kept = set(parts_of(run.main.attrs.everything()))
        once_named = {
            obj for history in (run.main.attrs.history or {}).values() for _, values in history for obj in values
        }
        for launch in unused:
            launch.certain &= launch.owner in kept or launch.owner not in once_named


def _try_uncalled(run: Interpreter) -> None:
    """Run, on unknown arguments and to no lasting effect, the code that only a library or a later cell calls."""
    run.guarded = True
    for definitions in list(run.facts.definitions.values()):
        definition = definitions[-1]
        if definition.frame.module is not run.main:
            continue
        if isinstance(definition, Class):
            if is_importable(definition) or "<locals>" in definition.qualname:
                _try_methods(run, definition)
        elif isinstance(definition, Function) and definition.frame.kind != "class":
            replaced = definition.qualname.isidentifier() and not is_importable(definition)
            if not replaced or definition in run.facts.worker_definitions:
                _try(run, definition, ())


def _try_methods(run: Interpreter, cls: Class) -> None:
    methods = [obj for obj in cls.attrs.everything() if isinstance(obj, Function) and obj.node not in run.calls.called]
    with run.heap.trial():
        launches = len(run.facts.launches)
        if methods and not cls.instances:
            run.renew_budget()
            run.calls.instantiate(cls, Arguments(), cls.site)
        for method in methods:
            receiver = {"static": (), "class": (cls,)}.get(method.binding, tuple(cls.instances[-3:]))
            _try(run, method, receiver)
        run.workers.start_unused(launches)


def _try(run: Interpreter, function: Function, receiver: Values) -> None:
    if function.node not in run.calls.called:
        run.renew_budget()
        with run.heap.trial():
            launches = len(run.facts.launches)
            run.calls.call((function,), Arguments([receiver] if receiver else [], guessed=True), function.site)
            run.workers.start_unused(launches)


def _record_later_values(run: Interpreter) -> None:
    """A script sends a global to every worker that it starts, also to those that do not read it."""
    times = sorted(start.time for start in run.facts.starts if not start.in_worker)
    for read in list(run.facts.reads.values()):
        for time, _ in list((run.main.attrs.history or {}).get(read.name, ())):
            if (index := bisect_right(times, time)) < len(times):
                values = tuple(
                    obj for obj in value_at(run.main.attrs, read.name, times[index]) if obj not in read.values
                )
                record_value(run, read, values, next(iter(read.launches)))
