"""Calls into libraries. An unknown call returns an object that keeps its arguments; tables make the exceptions."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter import container_methods
from jupyter_spawnsafe.analysis.interpreter.containers import is_container
from jupyter_spawnsafe.analysis.models import library_methods
from jupyter_spawnsafe.analysis.models.side_effects import HELPERS
from jupyter_spawnsafe.analysis.values.abstract import (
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
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.libraries import knowledge as known
from jupyter_spawnsafe.libraries.knowledge import last_of, package_of, short

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_BUILTIN_TYPES = ("builtins.dict.", "builtins.list.", "builtins.set.", "builtins.object.")
_BASE_KINDS: dict[str, Kind] = {"dict": "dict", "list": "list", "namedtuple": "tuple", "NamedTuple": "tuple"}


class Library:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self._delegating: set[Obj] = set()

    def function(self, name: str, arguments: Arguments, site: Site) -> Values:
        run, key = self.run, short(name)
        if not known.is_pure(name):
            run.side_effects.of_call(name, arguments, site)
        if handled := run.builtins.call(key.removeprefix("builtins."), arguments, site):
            for made in instances(handled) if package_of(name) == "itertools" else ():
                made.origin = name
            return handled
        if name.startswith(f"{HELPERS}.run_python_file"):
            if defined := run.imports.run_file(arguments, site):
                return defined
            run.give_up(site, "the file that `%run` runs is not read")
        if key in known.TYPE_MAKERS:
            return run.definitions.made_by_call(name, arguments, site)
        if key == "functools.wraps" or (key in known.CACHES and not _callables(arguments.at(0))):
            return (self._remembering(key, arguments, site),)
        if key in known.CACHES:
            return self._cached(arguments, site)
        if name == "builtins.dict.fromkeys":
            made = run.new(site, kind="dict")
            run.containers.put(made, run.containers.elements(arguments.at(0), site), arguments.at(1) or run.const(None))
            return (made,)
        if (last_of(name) == "__init__" or name.startswith(_BUILTIN_TYPES)) and arguments.positional:
            return self.method(arguments.at(0), last_of(name), arguments.after(1), site) or UNKNOWN
        if started := run.workers.function(name, arguments, site):
            return started
        if package_of(name) == "inspect":
            run.builtins.inspect(arguments.everything(), site)
        elif key in ("builtins.print", "builtins.repr", "builtins.str"):
            run.builtins.show(arguments.everything(), site)
        made = run.new(site, name)
        made.refusal = known.REFUSED.get(key, "")
        if key == "numpy.load" and any(path.endswith(".npz") for path in strings(arguments.at(0))):
            made.refusal = "an open archive"
        made.lazy = package_of(name) in known.LAZY_PACKAGES or arguments.keywords.get("streaming") == run.const(True)
        made.device = library_methods.device_in(arguments.keywords.get("device", ()))
        made.shared = _views_shared_memory(key, arguments)
        if not known.returns_data(name):
            self.keep(made, last_of(name), arguments)
        elif package_of(name) in known.OBJECT_STORES:
            stored = instances(parts_of(arguments.everything()))
            run.facts.out_of_sight |= {obj.cls: None for obj in stored if obj.cls and not obj.origin}
        if key not in known.ONLY_LOOKS:
            self.expose(name, arguments, site)
        return union((made,), library_methods.run_task(run, key, arguments, site))

    def expose(self, name: str, arguments: Arguments, site: Site) -> None:
        """All that a library may do with what it is given, apart from keeping it."""
        run, given = self.run, arguments.everything()
        if known.is_pure(name) and short(name) not in ("functools.reduce", "operator.setitem"):
            return
        if not last_of(name)[:1].isupper():
            self.call_back(arguments, site)
            run.workers.hand_over(given, site)
        if not known.returns_data(name) or last_of(name) in known.CHANGES_ARGUMENT:
            run.change(tuple(instances(given)), site, certain=last_of(name) in known.CHANGES_ARGUMENT)
        if _callables(given):
            # The library may pass any of the rest to the function, which was followed without them.
            run.change(tuple(obj for obj in parts_of(instances(given)) if is_container(obj)), site, certain=False)
        if last_of(name) in known.CHANGES_ARGUMENT:
            for obj in instances(arguments.at(0)):
                run.containers.put(obj, UNKNOWN, arguments.at(1) or UNKNOWN)
        if last_of(name).endswith("_") or "out" in arguments.keywords:
            run.tasks.written_in_place(arguments.keywords.get("out") or arguments.at(0), site)

    def call_back(self, arguments: Arguments, site: Site) -> None:
        if functions := _callables(arguments.everything()):
            self.run.heap.perhaps(partial(self.run.calls.call, functions, Arguments(guessed=True), site))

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
            run.impure(site, "os.environ")
        if not instances(values):
            return UNKNOWN
        part, found = run.attributes.part(values, site), list[Values]()
        for obj in instances(values):
            found.append(present(run.containers.item(obj, keys)))
            found += [present(obj.attrs.get(key, ())) for key in strings(keys)]
            maker = last_of(obj.origin)
            is_collection = maker in known.CONTAINER_CLASSES or not maker[:1].isupper()
            # `random_split(...)[0]` keeps the dataset, but an item of that dataset does not.
            if is_collection and not obj.part_of and (obj.held or obj.attrs):
                run.heap.add(part.held, "", (obj,))
            else:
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
                given = arguments if arguments and len(arguments.positional) == 1 else Arguments(guessed=True)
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
