"""Calls into libraries. An unknown call returns an object that keeps its arguments; tables make the exceptions."""

from __future__ import annotations

import ast
from functools import partial
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis import container_methods, library_methods
from jupyter_spawnsafe.analysis import knowledge as known
from jupyter_spawnsafe.analysis.containers import is_container
from jupyter_spawnsafe.analysis.facts import StateChange, StateKind
from jupyter_spawnsafe.analysis.knowledge import last_of, package_of, short
from jupyter_spawnsafe.analysis.values import (
    REST,
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Const,
    Function,
    Instance,
    Kind,
    Obj,
    Site,
    Values,
    instances,
    present,
    strings,
    union,
)

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter import Interpreter

HELPERS = "<helper>"
"""The package of the functions that translated IPython syntax calls."""
_BASE_KINDS: dict[str, Kind] = {"dict": "dict", "list": "list", "namedtuple": "tuple", "NamedTuple": "tuple"}


class Library:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.dropped: set[ast.AST] = set()
        """Expressions whose result is not used."""
        self._delegating: set[Obj] = set()

    def function(self, name: str, arguments: Arguments, site: Site) -> Values:
        run, key = self.run, short(name)
        if not known.is_pure(name):
            run.impure(site)
            self._note_effects(name, arguments, site)
        if handled := run.builtins.call(key.removeprefix("builtins."), arguments, site):
            return handled
        if key in known.TYPE_MAKERS:
            return run.definitions.made_by_call(name, arguments, site)
        if key == "functools.wraps" or (key in known.CACHES and not _callables(arguments.at(0))):
            return (self._remembering(key, arguments, site),)
        if key in known.CACHES:
            return self._cached(arguments, site)
        if last_of(name) == "__init__" and arguments.positional:
            return self.method(arguments.at(0), "__init__", arguments.after(1), site)
        if started := run.workers.function(name, arguments, site):
            return started
        if package_of(name) == "inspect":
            run.builtins.inspect(arguments.everything(), site)
        elif key in ("builtins.print", "builtins.repr", "builtins.str"):
            run.builtins.inspect(tuple(obj for obj in arguments.everything() if isinstance(obj, Class)), site)
        made = run.new(site, name)
        made.refusal = known.REFUSED.get(key, "")
        made.lazy = package_of(name) in known.LAZY_PACKAGES or arguments.keywords.get("streaming") == run.const(True)
        made.device = library_methods.device_in(arguments.keywords.get("device", ()))
        made.shared = _views_shared_memory(key, arguments)
        if not known.returns_data(name):
            self.keep(made, last_of(name), arguments)
        if key not in known.ONLY_LOOKS:
            self.expose(name, arguments, site)
        return union((made,), library_methods.run_task(run, key, arguments, site))

    def expose(self, name: str, arguments: Arguments, site: Site) -> None:
        """All that a library may do with what it is given, apart from keeping it."""
        run, given = self.run, arguments.everything()
        if known.is_pure(name) and short(name) != "functools.reduce":
            return
        if not last_of(name)[:1].isupper():
            self.call_back(arguments, site)
            run.workers.hand_over(given, site)
        if not known.returns_data(name) or last_of(name) in known.CHANGES_ARGUMENT:
            run.change(tuple(instances(given)), site, certain=last_of(name) in known.CHANGES_ARGUMENT)
        if last_of(name) in known.CHANGES_ARGUMENT:
            for obj in instances(arguments.at(0)):
                run.containers.put(obj, UNKNOWN, arguments.at(1) or UNKNOWN)
        if last_of(name).endswith("_") or "out" in arguments.keywords:
            run.tasks.written_in_place(arguments.keywords.get("out") or arguments.at(0), site)

    def call_back(self, arguments: Arguments, site: Site) -> None:
        if functions := _callables(arguments.everything()):
            self.run.heap.perhaps(partial(self.run.calls.call, functions, Arguments(), site))

    def keep(self, keeper: Obj, maker: str, arguments: Arguments) -> None:
        """Store the arguments of a constructor, under their names where those are known."""
        heap, names = self.run.heap, known.KEPT_AS.get(maker, "").split()

        def kept(values: Values) -> Values:
            return tuple(obj for obj in values if not (isinstance(obj, Instance) and obj.refusal in known.USED_UP))

        for name, values in (*zip(names, arguments.positional, strict=False), *arguments.keywords.items()):
            if name not in known.USED_ONCE.get(maker, ()):
                heap.write(keeper.attrs, name, kept(values) or UNKNOWN)
        if arguments.more:
            heap.add(keeper.attrs, REST, arguments.more)
        unnamed = union(*arguments.positional[len(names) :], arguments.rest)
        consumed = (self.run.containers.contents((obj,)) for obj in unnamed if obj not in kept((obj,)))
        if unnamed := union(kept(unnamed), *consumed):
            heap.add(keeper.held, f".<{maker} argument>" if maker else "", unnamed)

    def blank(self, cls: Class, site: Site) -> Instance:
        """An instance before its `__init__`."""
        bases = [base for base in cls.library_bases if last_of(base) not in ("object", "ABC", "Generic")]
        kinds = (_BASE_KINDS[last_of(base)] for base in bases if last_of(base) in _BASE_KINDS)
        made = self.run.new(site, bases[0] if bases else "", next(kinds, "object"))
        made.cls = cls
        return made

    def initialize(self, made: Instance, arguments: Arguments, site: Site) -> None:
        """The `__init__` of a library's base class."""
        if made.kind == "dict":
            container_methods.call(self.run, made, "update", arguments, site, surely=True)
        elif not self.run.workers.initialize(made, arguments, site):
            self.keep(made, last_of(made.origin), arguments)
            made.refusal = known.REFUSED.get(short(made.origin), "")

    def method(self, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
        run, found, opaque = self.run, list[Values](), list[Obj]()
        for obj in receivers:
            if isinstance(obj, Instance) and name == "__init__":
                self.initialize(obj, arguments, site)
            elif isinstance(obj, Instance) and obj.kind != "object":
                found.append(container_methods.call(run, obj, name, arguments, site, surely=len(receivers) == 1))
            elif handled := run.workers.method(obj, name, arguments, site):
                found.append(handled)
            else:
                opaque.append(obj)
        return union(*found, library_methods.call(run, tuple(opaque), name, arguments, site) if opaque else ())

    def call_object(self, callee: Obj, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if not isinstance(callee, Instance):
            return self.function("unknown.callable", arguments, site)
        if callee.attribute:
            return self.method(callee.part_of, callee.attribute, arguments, site)
        if callee.origin == "functools.partial":
            return run.builtins.call_partial(callee, arguments, site)
        if callee.origin == "functools.wraps":
            return run.builtins.call(
                "functools.update_wrapper", Arguments([arguments.at(0), callee.held.everything()]), site
            )
        if callee.origin in known.CACHES:
            return self._cached(arguments, site)
        if started := run.workers.call_object(callee, arguments, site):
            return started
        if not known.is_pure(callee.origin) or package_of(callee.origin) in ("torchvision", "albumentations"):
            run.impure(site)
        made = run.new(site, callee.origin)
        # Something like `jit(...)`, which wraps the function that it is called with.
        if functions := _callables(arguments.everything()):
            run.heap.write(made.held, "", functions)
        return union((made,), self._delegate(callee, arguments, site))

    def item_of(self, values: Values, keys: Values, site: Site) -> Values:
        run = self.run
        if "os.environ" in [getattr(obj, "name", "") for obj in values]:
            run.impure(site)
        if not instances(values):
            return UNKNOWN
        part, found = run.attributes.part(values, site), list[Values]()
        for obj in instances(values):
            found.append(present(run.containers.item(obj, keys)))
            found += [present(obj.attrs.get(key, ())) for key in strings(keys)]
            maker = last_of(obj.origin)
            if maker in known.CONTAINER_CLASSES or not maker[:1].isupper():
                # `random_split(...)[0]` keeps the dataset, but an item of that dataset does not.
                if not obj.part_of and (obj.held or obj.attrs):
                    run.heap.add(part.held, "", (obj,))
                    continue
            found.append(self._delegate(obj, None, site))
        return union((part,), *found)

    def _delegate(self, keeper: Instance, arguments: Arguments | None, site: Site) -> Values:
        """Calling a library's object calls what it keeps. With no arguments, it is indexed as a dataset."""
        run = self.run
        if keeper in self._delegating or not (keeper.attrs or keeper.held):
            return ()
        run.steps += 1
        outermost = not self._delegating
        self._delegating.add(keeper)
        results = []
        kept = union(keeper.attrs.everything(), keeper.held.everything())
        if keeper.cls:  # Its own attributes are for its own methods.
            kept = union(
                keeper.held.everything(), *(present(keeper.attrs.get(key, ())) for key in known.TRANSFORM_NAMES)
            )
        for obj in union(kept, run.containers.contents(tuple(filter(is_container, kept)))):
            if isinstance(obj, Const):
                continue
            special = partial(run.attributes.special, obj, site=site)
            if arguments is None and (special("__getitem__") or special("__iter__")):
                results.append(run.containers.elements((obj,), site))
            elif _callables((obj,)) or special("__call__") or special("forward"):
                given = arguments if arguments and len(arguments.positional) == 1 else Arguments()
                results.append(run.heap.perhaps(partial(run.calls.call, (obj,), given, site)))
            elif isinstance(obj, Instance) and obj.kind == "object" and not obj.launch:
                results.append(self._delegate(obj, arguments, site))
        if outermost:
            self._delegating.clear()
        return tuple(instances(union(*results)))

    def _remembering(self, origin: str, arguments: Arguments, site: Site) -> Instance:
        made = self.run.new(site, origin)
        self.run.heap.write(made.held, "", arguments.at(0))
        return made

    def _cached(self, arguments: Arguments, site: Site) -> Values:
        made = self.run.new(site, "functools.partial")
        made.refusal = "an lru_cache wrapper"
        self.run.heap.write(made.attrs, "func", arguments.at(0))
        return (made,)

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

    def _note_effects(self, name: str, arguments: Arguments, site: Site) -> None:
        run, last = self.run, last_of(name)
        helper = next((h for h in run.translation.helpers if name == f"{HELPERS}.{h.name}"), None)
        if known.may_write_modules(name) or (helper and helper.effect == "files"):
            run.effects.prepares.add("files")
        if run.imports.loading and name in known.NOISY:
            run.imports.loading[-1].noise = run.imports.loading[-1].noise or site
        if helper and helper.effect == "folder":
            self.change_state("os.chdir", "path", site)
        elif name in known.PROCESS_SETTERS or (
            last in known.MUTATORS and site.node in self.dropped and name.count(".") > 1
        ):
            self.change_state(name, "call", site)
            if name.startswith("sys.path.") and (folder := run.translation.document.folder):
                run.imports.search_path += [
                    folder / text for text in strings(arguments.everything()) if "\0" not in text
                ]
        elif site.node in self.dropped and known.SETTER.match(last):
            if package_of(name) != "warnings" or "error" in strings(arguments.at(0, "action")):
                self.change_state(name, "seed" if "seed" in last or last in known.SEEDS_EVERYTHING else "call", site)


def _views_shared_memory(maker: str, arguments: Arguments) -> bool:
    if maker in known.FILE_MAPPERS:
        modes = union(
            arguments.keywords.get("mmap_mode", ()), arguments.keywords.get("mode", ()), *arguments.positional[1:]
        )
        return bool({"r+", "w+"} & {*strings(modes)}) or (maker != "numpy.load" and not {"r", "c"} & {*strings(modes)})
    sources = {package_of(obj.origin) for obj in instances(arguments.everything())}
    return maker in known.BUFFER_VIEWERS and bool(sources & {"multiprocessing", "mmap"})


def _callables(values: Values) -> Values:
    return tuple(
        obj
        for obj in values
        if isinstance(obj, Function | Bound) or (isinstance(obj, Instance) and obj.origin == "functools.partial")
    )
