"""Calls into libraries. An unknown call returns an object that keeps its arguments; `libraries` has the exceptions."""

from __future__ import annotations

import ast
from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Remark, StateKind
from jupyter_spawnsafe.analysis.interpreter import container_methods
from jupyter_spawnsafe.analysis.interpreter.computed_imports import import_by_call
from jupyter_spawnsafe.analysis.interpreter.definitions import CACHES
from jupyter_spawnsafe.analysis.interpreter.inspection import note_inspected
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models import given, library_methods, threads
from jupyter_spawnsafe.analysis.models.builtin_calls import BuiltinCalls
from jupyter_spawnsafe.analysis.models.handovers import note_handover, note_setting
from jupyter_spawnsafe.analysis.models.side_effects import HELPERS, LOST, SideEffects
from jupyter_spawnsafe.analysis.models.text import note_text
from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Arguments,
    Class,
    Const,
    External,
    Function,
    Instance,
    Kind,
    Obj,
    Site,
    Values,
    instances,
    is_container,
    present,
    strings,
    union,
    wholes,
)
from jupyter_spawnsafe.analysis.values.copies import GRAPH, derive, hold, notable, note_view, spoil
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.analysis.values.heap import MOST_VALUES
from jupyter_spawnsafe.libraries import any_library
from jupyter_spawnsafe.libraries.dotted import last_of, package_of, short
from jupyter_spawnsafe.libraries.schema import Refused
from jupyter_spawnsafe.libraries.stdlib import TYPE_MAKERS

FRESH_USES = 3
"""How often, in one statement of a project, all that a library's object keeps is gone through."""
_BUILTIN_TYPES = ("builtins.dict.", "builtins.list.", "builtins.set.", "builtins.object.", "builtins.type.")
_BASE_KINDS: dict[str, Kind] = {"dict": "dict", "list": "list", "namedtuple": "tuple", "NamedTuple": "tuple"}
_CACHE_WRAPPER = Refused("an lru_cache wrapper", reducers_send=True)


class WorkerCalls(Protocol):
    """Gets the first look at the calls of `Libraries` that may start workers. Each gives nothing if it does not."""

    def function(self, name: str, arguments: Arguments, site: Site) -> Values: ...
    def method(self, obj: Obj, name: str, arguments: Arguments, site: Site) -> Values: ...
    def call_object(self, callee: Instance, arguments: Arguments, site: Site) -> Values: ...
    def iterate(self, obj: Instance, site: Site) -> Values: ...
    def initialize(self, made: Instance, arguments: Arguments, site: Site) -> bool: ...


class LibraryCalls:
    """The interpreter's `Libraries`. That protocol says what each public method is for."""

    def __init__(self, run: Interpreter, workers: WorkerCalls) -> None:
        self.run = run
        self.builtins = BuiltinCalls(run)
        self._workers = workers
        self._side_effects = SideEffects(run)
        self._delegating: set[Obj] = set()

    def function(self, name: str, arguments: Arguments, site: Site) -> Values:
        self._side_effects.of_call(name, arguments, site)
        return (
            self._modelled(name, arguments, site)
            or self._workers.function(name, arguments, site)
            or self._opaque(name, arguments, site)
        )

    def _modelled(self, name: str, arguments: Arguments, site: Site) -> Values:
        """The result of a call whose exact meaning we know. Nothing, for any other."""
        run, key = self.run, short(name)
        if handled := self.builtins.call(key.removeprefix("builtins."), arguments, site):
            if package_of(name) == "itertools":
                for made in instances(handled):
                    made.origin = name
            return handled
        if name.startswith(f"{HELPERS}.run_python_file"):
            if defined := run.imports.run_file(arguments, site):
                return defined
            run.give_up(site, "the file that `%run` runs is not read")
        if name in any_library.IMPORTERS and (imported := import_by_call(run, name, arguments, site)):
            return imported
        if name in libraries.RUNS_TEXT:
            note_text(run, name, arguments, self.builtins.global_views, site)
        if name in libraries.ASSIGNS_GLOBALS:
            run.facts.remark(Remark("assigned-by-name", site, "a library assigns globals here"))
        if name == "importlib.import_module" and len(strings(arguments.at(0))) == len(arguments.everything()) > 0:
            run.facts.library_modules.update(strings(arguments.at(0)))
            return union(*(run.imports.module(module, site) for module in strings(arguments.at(0))))
        if key in TYPE_MAKERS:
            return run.definitions.made_by_call(name, arguments, site)
        if key == "functools.wraps" or (key in CACHES and not given.callables(arguments.at(0))):
            decorator = run.new(site, key)
            run.heap.write(decorator.retained, "", arguments.at(0))
            return (decorator,)
        if key in CACHES:
            return self._cached(arguments, site)
        if name == "builtins.dict.fromkeys":
            made = run.new(site, kind="dict")
            keys = run.containers.elements(arguments.at(0), site)
            run.containers.put(made, keys, arguments.at(1) or run.const(None))
            return (made,)
        is_unbound_method = last_of(name) == "__init__" or name.startswith(_BUILTIN_TYPES)
        if is_unbound_method and arguments.positional:
            return self.method(arguments.at(0), last_of(name), arguments.after(1), site) or UNKNOWN
        return ()

    def _opaque(self, name: str, arguments: Arguments, site: Site) -> Values:
        """A new object of which we know only what the library's file says."""
        run = self.run
        if package_of(name) == "inspect":
            note_inspected(arguments.everything(), site)
        elif short(name) in ("builtins.print", "builtins.repr", "builtins.str"):
            run.show(arguments.everything(), site)
        made = run.new(site, name)
        made.refused = _refusal_of(name, arguments)
        made.may_be = _possible_refusal(name, arguments, site)
        made.lazy = name in libraries.LAZY or arguments.keywords.get(any_library.LAZY_KEYWORD) == run.const(True)
        made.device = library_methods.device_in(arguments.keywords.get("device", ()))
        note_view(made, name, union(arguments.at(0), _in_tuples(run, arguments.at(0))))
        made.shared = _views_shared_memory(name, arguments)
        if not libraries.returns_data(name):
            self.keep(made, last_of(name), arguments)
        elif name in libraries.STORES_OBJECTS:
            for obj in instances(parts_of(arguments.everything())):
                if obj.cls and not obj.origin:
                    run.facts.escaped_classes[obj.cls] = None
        if name not in libraries.ONLY_LOOKS:
            self._hand_over(name, (), arguments, site)
            results = given.expose(run, name, arguments, site)
            if name in libraries.STORES_OBJECTS:
                hold(made, notable(union(given.data_among(name, arguments), results)))
        if name in libraries.SPOILS_ARGUMENTS:
            spoil(arguments.at(0), made)
        if package_of(name) == HELPERS:
            made.faithful = True
        elif given.makes_unfaithful(name, arguments):
            made.faithful = False
        if short(name) == "asyncio.to_thread":
            return (made, *threads.submit(run, arguments, site))
        return (made,)

    def method(self, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
        found: list[Values] = []
        opaque: list[Obj] = []
        for obj in receivers:
            if isinstance(obj, Instance) and name == "__init__":
                self.initialize(obj, arguments, site)
            elif isinstance(obj, Instance) and obj.kind != "object":
                found.append(container_methods.call(self.run, obj, name, arguments, site, surely=len(receivers) == 1))
            elif handled := self._workers.method(obj, name, arguments, site):
                found.append(handled)
            else:
                opaque.append(obj)
        for origin in dict.fromkeys(obj.origin for obj in instances(opaque)):
            self._side_effects.of_method(origin, name, site)
            if not library_methods.is_modelled(origin, name):
                self._hand_over(origin, tuple(opaque), arguments, site)
        if opaque:
            found.append(library_methods.call(self.run, tuple(opaque), name, arguments, site))
        return union(*found)

    def call_object(self, callee: Obj, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if not isinstance(callee, Instance):
            return self.function(f"{LOST}.callable", arguments, site)
        if callee.attribute:
            return self.method(callee.part_of, callee.attribute, arguments, site)
        if callee.origin == "functools.partial":
            return self.builtins.call_partial(callee, arguments, site)
        if callee.origin == "functools.wraps":
            wrapper_and_wrapped = Arguments([arguments.at(0), callee.retained.everything()])
            return self.builtins.call("functools.update_wrapper", wrapper_and_wrapped, site)
        if callee.origin in CACHES:
            return self._cached(arguments, site)
        if started := self._workers.call_object(callee, arguments, site):
            return started
        if not libraries.is_pure(callee.origin) or callee.origin in libraries.IMPURE_WHEN_CALLED:
            run.impure(site)
        self._hand_over(callee.origin, (callee,), arguments, site)
        given.let_escape(run, callee.origin, arguments.everything(), site)
        if callee.origin in libraries.STATE_HANDLES:
            self._side_effects.of_method(callee.origin, "__call__", site)
        made = run.new(site, callee.origin)
        derive(made, (callee,), "__call__", arguments.everything() if callee.origin in libraries.STORES_OBJECTS else ())
        if callee.origin in libraries.RECORDS_GRADIENTS and self._side_effects.records_gradients:
            hold(made, (run.new(site, GRAPH),))
        # Something like `jit(...)`, which wraps the function that it is called with.
        if functions := given.callables(arguments.everything()):
            run.heap.write(made.retained, "", functions)
        return union((made,), self._delegate(callee, arguments, site))

    def item_of(self, values: Values, keys: Values, site: Site) -> Values:
        run = self.run
        if any(isinstance(obj, External) and obj.name == "os.environ" for obj in values):
            run.impure(site, "os.environ")
        if not instances(values):
            return UNKNOWN
        part = run.attributes.part(values, site)
        found: list[Values] = []
        for obj in instances(values):
            if package_of(obj.origin) in libraries.REFUSED_MEMBERS and (strings(keys) or not obj.part_of):
                part.refused = part.refused or obj.refused
            found.append(present(run.containers.item(obj, keys)))
            found += [present(obj.attrs.get(key, ())) for key in strings(keys)]
            maker = last_of(obj.origin)
            is_collection = maker in any_library.CONTAINER_CLASSES or not maker[:1].isupper()
            # `random_split(...)[0]` keeps the dataset, but an item of that dataset does not.
            if is_collection and not obj.part_of and not obj.refused and (obj.retained or obj.attrs):
                run.heap.add(part.retained, "", (obj,))
            else:
                found.append(self._delegate(obj, None, site))
        return union((part,), *found)

    def iterate(self, obj: Instance, site: Site) -> Values:
        return self._workers.iterate(obj, site)

    def allocate(self, cls: Class, site: Site) -> Instance:
        bases = [base for base in cls.library_bases if last_of(base) not in ("object", "ABC", "Generic")]
        kinds = (_BASE_KINDS[last_of(base)] for base in bases if last_of(base) in _BASE_KINDS)
        made = self.run.new(site, next(iter(bases), ""), next(kinds, "object"))
        made.cls = cls
        return made

    def initialize(self, made: Instance, arguments: Arguments, site: Site) -> None:
        if made.kind == "dict":
            container_methods.call(self.run, made, "update", arguments, site, surely=True)
        elif not self._workers.initialize(made, arguments, site):
            self._hand_over(made.origin, (), arguments, site)
            given.let_escape(self.run, made.origin, arguments.everything(), site)
            self.keep(made, last_of(made.origin), arguments)
            made.refused = libraries.REFUSED.get(short(made.origin))

    def keep(self, keeper: Obj, maker: str, arguments: Arguments) -> None:
        given.keep(self.run, keeper, maker, arguments)

    def call_back(self, arguments: Arguments, site: Site) -> Values:
        return given.call_back(self.run, arguments, site)

    def touch(self, name: str, given: Values, site: Site) -> None:
        self._side_effects.of_use(name, site)
        if not libraries.is_contained(name):
            note_handover(self.run, name, (), Arguments([given]), site)

    def with_block(self, managers: Values) -> AbstractContextManager[None]:
        return self._side_effects.with_block(managers)

    def attribute_set(self, target: Instance, name: str | None, site: Site) -> None:
        self._side_effects.of_assignment(target, site)
        if name and (target.origin or target.kind != "object") and not target.cls and not self.run.worker:
            for whole in instances(wholes((target,))):
                whole.assigned = {name: site} | (whole.assigned or {})
            note_setting(self.run, target, name, site)
        if name == any_library.ARRAY_CONTENTS:
            self.run.observer.written_in_place((target,), site)

    def change_state(self, name: str, kind: StateKind, site: Site) -> None:
        self._side_effects.change_state(name, kind, site)

    def _hand_over(self, name: str, receivers: Values, arguments: Arguments, site: Site) -> None:
        """Note what unread code may do with its arguments that concerns workers or libraries."""
        note_handover(self.run, name, receivers, arguments, site)
        given.lend_methods(self.run, arguments.everything(), site)
        if name and name not in libraries.CALLS_NO_METHODS:
            for obj in instances(notable(arguments.everything())):
                self.run.facts.lent_classes.update(dict.fromkeys(obj.cls.lineage if obj.cls else ()))
        for callback in given.library_callables(self.run, arguments.everything()):
            self._side_effects.of_use(callback, site)

    def _delegate(self, keeper: Instance, arguments: Arguments | None, site: Site) -> Values:
        """Call what a library's object keeps, as calling that object may. With no arguments, index it as a dataset."""
        if keeper in self._delegating or not (keeper.attrs or keeper.retained) or self.run.shortcuts.is_inert(keeper):
            return ()
        run = self.run
        earlier = run.shortcuts.uses_of(keeper, is_called=arguments is not None)
        if len(earlier) >= FRESH_USES or run.exhausted(site):
            run.escape(arguments.everything() if arguments else (), site)
            return earlier[-1] if earlier else ()
        is_outermost = not self._delegating
        self._delegating.add(keeper)
        kept = _kept_for_library(keeper)
        kept = union(kept, run.containers.contents(tuple(filter(is_container, kept))))
        run.steps += 1 + len(kept) // MOST_VALUES
        results = [self._use_kept(obj, arguments, site) for obj in kept]
        if is_outermost:
            self._delegating.clear()
        earlier.append(run.heap.widened(tuple(instances(union(*results)))))
        return earlier[-1]

    def _use_kept(self, obj: Obj, arguments: Arguments | None, site: Site) -> Values:
        if isinstance(obj, Const):
            return ()
        run = self.run
        special = partial(run.attributes.special, obj, site=site)
        if arguments is None and (special("__getitem__") or special("__iter__")):
            return run.containers.elements((obj,), site)
        if isinstance(obj, Function) and run.calls.is_running(obj):
            return ()  # It calls an object that keeps it. Following that multiplies the objects, and shows nothing new.
        if given.callables((obj,)) or special("__call__") or special(any_library.FORWARD):
            if arguments is None or len(arguments.positional) != 1:
                arguments = Arguments(guessed=True)
            return run.heap.perhaps(partial(run.calls.call, (obj,), arguments, site))
        if isinstance(obj, Instance) and obj.kind == "object" and not obj.launched_at:
            return self._delegate(obj, arguments, site)
        return ()

    def _cached(self, arguments: Arguments, site: Site) -> Values:
        """A cache's wrapper, which is called like a partial with no arguments."""
        made = self.run.new(site, "functools.partial")
        made.refused = _CACHE_WRAPPER
        self.run.heap.write(made.attrs, "func", arguments.at(0))
        return (made,)


def _kept_for_library(keeper: Instance) -> Values:
    if not keeper.cls:
        return keeper.targets("attribute", "retained")
    # A subclass's other attributes are for its own methods.
    named = (present(keeper.attrs.get(name, ())) for name in any_library.TRANSFORM_NAMES)
    return union(keeper.targets("retained"), *named)


def _possible_refusal(name: str, arguments: Arguments, site: Site) -> Refused | None:
    """What a call that goes by its path's suffix may give, unless the suffix of a harmless file is in sight."""
    if short(name) not in libraries.REFUSED_BY_SUFFIX:
        return None
    _, harmless, refused = libraries.REFUSED_BY_SUFFIX[short(name)]
    paths = strings(arguments.at(0))
    is_known = bool(paths) and all(path.endswith(harmless) for path in paths)
    return None if is_known or harmless in ast.unparse(site.node) else refused


def _refusal_of(name: str, arguments: Arguments) -> Refused | None:
    if row := libraries.REFUSED_BY_SUFFIX.get(short(name)):
        suffix, _, refused = row
        if any(path.endswith(suffix) for path in strings(arguments.at(0))):
            return refused
    found = libraries.refusal_of(name)
    texts = strings(arguments.everything())
    if found and any(text in libraries.UNSENDABLE_WITH.get(short(name), ()) for text in texts):
        return found._replace(reducers_send=False)
    return found


def _views_shared_memory(name: str, arguments: Arguments) -> bool:
    """Whether a call gives an array whose writes other processes see: in a mapped file, or in a shared buffer."""
    if name in libraries.VIEWS_BUFFERS:
        return any(package_of(obj.origin) in ("multiprocessing", "mmap") for obj in instances(arguments.everything()))
    maps_by_default = name in libraries.MAPS_FILES
    if not maps_by_default and name not in libraries.MAPS_FILES_ON_REQUEST:
        return False
    by_keyword = (arguments.keywords.get(keyword, ()) for keyword in ("mmap_mode", "mode"))
    modes = set(strings(union(*by_keyword, *arguments.positional[1:])))
    if modes & {"r+", "w+"}:
        return True
    return maps_by_default and not modes & {"r", "c"}


def _in_tuples(run: Interpreter, values: Values) -> Values:
    """A sparse matrix is made over a tuple of arrays."""
    return run.containers.contents(tuple(obj for obj in instances(values) if obj.kind == "tuple"))
