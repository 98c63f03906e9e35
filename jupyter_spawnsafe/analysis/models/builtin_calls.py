"""The builtins and standard-library helpers that pass values along in a known way."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import Remark
from jupyter_spawnsafe.analysis.values import folding as fold
from jupyter_spawnsafe.analysis.values.abstract import (
    REST,
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Const,
    Definition,
    Function,
    Instance,
    Kind,
    Site,
    Super,
    Values,
    instances,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.analysis.values.heap import UNSET

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

Handler = Callable[[str, Arguments, Site], Values]
_SEQUENCES: dict[str, Kind] = {"tuple": "tuple", "set": "set", "frozenset": "set"}
_FOLDED: dict[str, Callable[..., object]] = {"min": min, "max": max, "int": int, "bool": bool}


class BuiltinCalls:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.global_views: list[Instance] = []
        table: dict[Handler, str] = {
            self._sequence: "list tuple set frozenset sorted collections.deque random.sample random.choices",
            self._dict: "dict collections.OrderedDict collections.Counter collections.defaultdict",
            self._namespace: "types.SimpleNamespace argparse.Namespace",
            self._iterator: "iter reversed filter itertools.islice itertools.cycle itertools.chain itertools.repeat "
            "itertools.from_iterable tqdm.tqdm rich.track fastprogress.progress_bar",
            self._zip: "zip enumerate itertools.product itertools.zip_longest",
            self._map: "map itertools.starmap",
            self._pick: "next min max int bool sum random.choice",
            self._getattr: "getattr",
            self._setattr: "setattr delattr",
            self._vars: "vars globals locals",
            self._exec: "exec",
            self._super: "super",
            self._type: "type",
            self._isinstance: "isinstance",
            self._descriptor: "property staticmethod classmethod",
            self._copy: "copy.copy copy.deepcopy dataclasses.replace",
            self._partial: "functools.partial",
            self._wraps: "functools.update_wrapper",
            self._bound: "types.MethodType",
            self._first: "torch.device contextlib.closing",
        }
        self._handlers = {name: handler for handler, names in table.items() for name in names.split()}

    def call(self, name: str, arguments: Arguments, site: Site) -> Values:
        """Nothing, if it is not one of ours. `name` is a builtin's, or `package.last`."""
        handler = self._handlers.get(name)
        return handler(name.rpartition(".")[2], arguments, site) if handler else ()

    def _first(self, name: str, arguments: Arguments, site: Site) -> Values:
        return tuple(obj for obj in arguments.at(0) if not isinstance(obj, Const)) or (self._device(arguments, site),)

    def _device(self, arguments: Arguments, site: Site) -> Instance:
        made = self.run.new(site, "torch.device")
        self.run.heap.write(made.attrs, "device", arguments.at(0))
        return made

    def _sequence(self, name: str, arguments: Arguments, site: Site) -> Values:
        containers, source, kind = self.run.containers, arguments.at(0), _SEQUENCES.get(name, "list")
        elements = containers.elements(source, site) if source else ()
        self.run.calls.call(arguments.keywords.get("key", ()), Arguments([elements]), site)
        each = containers.exact(source) if name in ("list", "tuple") else None
        return (containers.of(elements, kind, site) if each is None else containers.sequence(each, kind, site),)

    def _dict(self, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        made = run.new(site, kind="dict")
        if name == "defaultdict":
            run.heap.write(made.attrs, "default_factory", arguments.at(0))
            arguments = arguments.after(1)
        run.containers.merge(made, UNKNOWN if name == "Counter" else arguments.at(0), site)
        made.items.update(arguments.keywords)
        if arguments.more:
            run.heap.add(made.items, REST, arguments.more)
        return (made,)

    def _namespace(self, name: str, arguments: Arguments, site: Site) -> Values:
        made = self.run.new(site, f"types.{name}")
        made.attrs.update(arguments.keywords)
        made.attrs.update({REST: arguments.more} if arguments.more else {})
        return (made,)

    def _lazy(self, elements: Values, arguments: Arguments, site: Site) -> Values:
        made = self.run.containers.of(elements or UNKNOWN, "iterator", site)
        self.run.heap.write(made.held, "", arguments.everything())
        return (made,)

    def _iterator(self, name: str, arguments: Arguments, site: Site) -> Values:
        containers, calls = self.run.containers, self.run.calls
        if name == "iter" and len(arguments.positional) == 2:
            elements = calls.call(arguments.at(0), Arguments(), site)
        elif name == "repeat":
            elements = arguments.at(0)
        else:
            sources = arguments.everything() if name == "chain" else arguments.at(name == "filter", "iterable")
            elements = containers.elements(sources, site)
        if name == "filter":
            calls.call(arguments.at(0), Arguments([elements]), site)
        return self._lazy(containers.elements(elements, site) if name == "from_iterable" else elements, arguments, site)

    def _zip(self, name: str, arguments: Arguments, site: Site) -> Values:
        containers = self.run.containers
        sources = arguments.positional[:1] if name == "enumerate" else arguments.positional
        columns = [containers.elements(source, site) for source in sources]
        rest = containers.elements(arguments.rest, site) if arguments.rest else ()
        each = [containers.exact(source) or [] for source in sources]
        if name == "zip" and not rest and all(each):
            rows = [(containers.sequence(list(row), "tuple", site),) for row in zip(*each, strict=False)]
            return (containers.sequence(list(rows), "iterator", site),)
        row = containers.sequence([UNKNOWN, *columns] if name == "enumerate" else columns, "tuple", site, rest)
        return self._lazy((row,), arguments, site)

    def _map(self, name: str, arguments: Arguments, site: Site) -> Values:
        containers = self.run.containers
        given = Arguments([containers.elements(source, site) for source in arguments.positional[1:]])
        if name == "starmap":
            row, given = given.at(0), Arguments()
            containers.spread(row, given, site)
        return self._lazy(self.run.calls.call(arguments.at(0), given, site), arguments, site)

    def _pick(self, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if name in _FOLDED and not arguments.rest and not arguments.keywords and not run.repeating:
            if name == "min" and run.const(0) in arguments.positional:
                return run.const(0)
            if folded := run.expressions.known(fold.apply(_FOLDED[name], *arguments.positional)):
                return folded
        if name in ("int", "bool") or (name in ("min", "max") and len(arguments.positional) > 1):
            return UNKNOWN
        if name == "next":
            run.change(arguments.at(0), site)
        elements = run.containers.elements(arguments.at(0), site)
        if name == "next":
            methods = union(*(run.attributes.special(obj, "__next__", site) for obj in arguments.at(0)))
            elements = union(elements, run.calls.call(methods, Arguments(), site))
        run.calls.call(arguments.keywords.get("key", ()), Arguments([elements]), site)
        if name == "sum":
            return run.containers.combine(elements, arguments.at(1), site)
        return union(elements, arguments.at(1, "default"))

    def _getattr(self, name: str, arguments: Arguments, site: Site) -> Values:
        attributes, targets, names = self.run.attributes, arguments.at(0), strings(arguments.at(1))
        if len(names) < len(arguments.at(1)):
            owners = [owner for obj in targets for owner in (obj, *getattr(getattr(obj, "cls", obj), "lineage", ()))]
            names = [key for owner in owners for key in owner.attrs if isinstance(key, str) and key[:2] != "__"]
            names = [*dict.fromkeys(names), "<computed>"]
        return union(*(attributes.get(targets, name, site) for name in names), arguments.at(2))

    def _setattr(self, name: str, arguments: Arguments, site: Site) -> Values:
        names = strings(arguments.at(1))
        values = UNSET if name == "delattr" else arguments.at(2)
        self.run.attributes.set(
            arguments.at(0), names[0] if len(arguments.at(1)) == len(names) == 1 else None, values, site
        )
        return UNKNOWN

    def _vars(self, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if arguments.positional:
            return run.attributes.get(arguments.at(0), "__dict__", site)
        run.impure(site)
        if name != "globals" and run.frame.kind != "module":
            return (run.containers.copy(run.attributes.namespace(run.frame, site), site),)
        self.global_views.append(run.attributes.namespace(run.frame.module, site))
        return (self.global_views[-1],)

    def _exec(self, name: str, arguments: Arguments, site: Site) -> Values:
        if len(arguments.positional) < 2 or any(view in arguments.at(1) for view in self.global_views):
            self.run.facts.remark(Remark("gave-up", site, "the code that `exec` runs is not read"))
        return UNKNOWN

    def _super(self, name: str, arguments: Arguments, site: Site) -> Values:
        frame = self.run.frame
        owner = frame.function.owner if frame.function else None
        classes = [cls for cls in arguments.at(0) or (owner,) if isinstance(cls, Class)]
        return tuple(Super(cls, arguments.at(1) or frame.receiver) for cls in classes) or UNKNOWN

    def _type(self, name: str, arguments: Arguments, site: Site) -> Values:
        if len(arguments.positional) == 3:
            return self.run.definitions.made_by_call("builtins.type", arguments, site)
        self.inspect(arguments.at(0), site)
        return union(*((obj.cls,) if isinstance(obj, Instance) and obj.cls else UNKNOWN for obj in arguments.at(0)))

    def _isinstance(self, name: str, arguments: Arguments, site: Site) -> Values:
        if any("FunctionType" in getattr(kind, "name", "") for kind in arguments.at(1)):
            self.inspect(arguments.at(0), site)
        return UNKNOWN

    def show(self, values: Values, site: Site) -> None:
        """A class is printed with its qualified name and its module, and a dataclass instance with the former."""
        shown = parts_of(obj for obj in instances(values) if obj.kind != "object" or (obj.cls and obj.cls.fields))
        for obj in instances(shown):
            if (
                obj.cls
                and obj.cls.fields
                and obj.kind == "object"
                and not any("__repr__" in c.attrs for c in obj.cls.lineage)
            ):
                self.inspect((obj.cls,), site)
        if classes := tuple(obj for obj in values if isinstance(obj, Class)):
            self.inspect(classes, site)
            if self.run.worker:
                self.run.facts.shows_module = site

    def tell_apart(self, values: Values, site: Site) -> None:
        """Each run of a `def` or a `lambda` makes a new function, and a lifted one would be the same each time."""
        self.inspect(tuple(obj for obj in values if isinstance(obj, Definition) and "<" in obj.qualname), site)

    def inspect(self, values: Values, site: Site) -> None:
        for obj in values:
            if isinstance(obj, Definition):
                obj.inspected = obj.inspected or site

    def _descriptor(self, name: str, arguments: Arguments, site: Site) -> Values:
        for function in arguments.at(0):
            if isinstance(function, Function):
                function.binding = "property" if name == "property" else "class" if name == "classmethod" else "static"
                if setter := arguments.at(1, "fset"):
                    self.run.heap.write(function.attrs, "setter", setter)
        return arguments.at(0) or UNKNOWN

    def _copy(self, name: str, arguments: Arguments, site: Site) -> Values:
        copies: dict[Instance, Instance] = {}

        def clone(values: Values, depth: int) -> Values:
            for obj in instances(values):
                if obj not in copies and depth and not obj.launch:
                    made = copies[obj] = self.run.containers.copy(obj, site)
                    for slots in (made.attrs, made.items, made.held):
                        slots.update({key: clone(inner, depth - 1) for key, inner in slots.items()})
            return tuple(copies.get(obj, obj) if isinstance(obj, Instance) else obj for obj in values)

        results = clone(arguments.at(0), 6 if name == "deepcopy" else 1)
        for made in instances(results) if name == "replace" else ():
            made.attrs.update(arguments.keywords)
        return results or UNKNOWN

    def _partial(self, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        made = run.new(site, "functools.partial")
        fixed = Arguments(keywords=arguments.keywords, more=arguments.more)
        run.heap.write(made.attrs, "func", arguments.at(0))
        run.heap.write(
            made.attrs, "args", (run.containers.sequence(arguments.positional[1:], "tuple", site, arguments.rest),)
        )
        run.heap.write(made.attrs, "keywords", self._dict("dict", fixed, site))
        return (made,)

    def call_partial(self, made: Instance, arguments: Arguments, site: Site) -> Values:
        given = Arguments()
        self.run.containers.spread(present(made.attrs.get("args", ())), given, site)
        self.run.containers.spread_keywords(present(made.attrs.get("keywords", ())), given)
        given.positional += arguments.positional
        given.keywords |= arguments.keywords
        given.rest, given.more = union(given.rest, arguments.rest), union(given.more, arguments.more)
        return self.run.calls.call(present(made.attrs.get("func", ())), given, site)

    def _wraps(self, name: str, arguments: Arguments, site: Site) -> Values:
        for wrapper in arguments.at(0):
            for wrapped in arguments.at(1):
                if isinstance(wrapper, Function) and isinstance(wrapped, Function):
                    wrapper.wraps, wrapper.qualname, wrapper.module = wrapped, wrapped.qualname, wrapped.module
        return arguments.at(0) or UNKNOWN

    def _bound(self, name: str, arguments: Arguments, site: Site) -> Values:
        return (
            tuple(Bound(obj, arguments.at(1), site) for obj in arguments.at(0) if isinstance(obj, Function)) or UNKNOWN
        )
