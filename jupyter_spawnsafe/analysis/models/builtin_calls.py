"""The builtins and standard-library helpers that pass values along in a known way."""

from __future__ import annotations

from collections.abc import Callable

from jupyter_spawnsafe.analysis.interpreter.inspection import note_inspected
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values import folding as fold
from jupyter_spawnsafe.analysis.values.abstract import (
    ANY_KEY,
    UNKNOWN,
    Arguments,
    Binding,
    Bound,
    Class,
    Const,
    External,
    Function,
    Instance,
    Kind,
    Obj,
    Site,
    Super,
    Values,
    class_of,
    instances,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.heap import UNSET
from jupyter_spawnsafe.libraries import DEVICES, WRAPS_ITERABLE
from jupyter_spawnsafe.libraries.dotted import last_of, package_of

Handler = Callable[[str, Arguments, Site], Values]
COMPUTED_NAME = "<computed>"
"""The attribute that `getattr` takes by a name that is not known."""
_SEQUENCES: dict[str, Kind] = {"tuple": "tuple", "set": "set", "frozenset": "set"}
_FOLDED: dict[str, Callable[..., object]] = {"min": min, "max": max, "int": int, "bool": bool}
_BINDINGS: dict[str, Binding] = {"property": "property", "classmethod": "class", "staticmethod": "static"}
_DEEPEST_COPY = 6


class BuiltinCalls:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.global_views: list[Instance] = []
        """The dicts that `globals()` has returned."""
        table: dict[Handler, str] = {
            self._sequence: "list tuple set frozenset sorted collections.deque random.sample random.choices",
            self._dict: "dict frozendict collections.OrderedDict collections.Counter collections.defaultdict",
            self._namespace: "types.SimpleNamespace argparse.Namespace",
            self._iterator: "iter reversed filter itertools.islice itertools.cycle itertools.chain itertools.repeat "
            "itertools.from_iterable",
            self._zip: "zip enumerate itertools.product itertools.zip_longest",
            self._map: "map itertools.starmap",
            self._pick: "next min max int bool sum random.choice",
            self._getattr: "getattr",
            self._setattr: "setattr delattr",
            self._vars: "vars globals locals",
            self._super: "super",
            self._type: "type",
            self._sentinel: "sentinel",
            self._isinstance: "isinstance issubclass",
            self._descriptor: "property staticmethod classmethod",
            self._copy: "copy.copy copy.deepcopy dataclasses.replace",
            self._partial: "functools.partial",
            self._wraps: "functools.update_wrapper",
            self._bound: "types.MethodType",
            self._closing: "contextlib.closing",
            self._cast: "typing.cast",
        }
        self._handlers = {name: handler for handler, names in table.items() for name in names.split()}
        self._handlers |= dict.fromkeys(WRAPS_ITERABLE, self._iterator)

    def call(self, name: str, arguments: Arguments, site: Site) -> Values:
        """The call's result, or nothing if it has no model here. `name` is a builtin's, or `package.last`."""
        if name in DEVICES:
            return self._device(name, arguments, site)
        if handler := self._handlers.get(name):
            return handler(last_of(name), arguments, site)
        return ()

    def _closing(self, name: str, arguments: Arguments, site: Site) -> Values:
        return arguments.at(0) or UNKNOWN

    def _cast(self, name: str, arguments: Arguments, site: Site) -> Values:
        return arguments.at(1, "val") or UNKNOWN

    def _device(self, origin: str, arguments: Arguments, site: Site) -> Values:
        """A device object: the one that it is given, or a new one that keeps its name."""
        if given := tuple(obj for obj in arguments.at(0) if not isinstance(obj, Const)):
            return given
        made = self.run.new(site, origin)
        self.run.heap.write(made.attrs, "device", arguments.at(0))
        return (made,)

    def _sequence(self, name: str, arguments: Arguments, site: Site) -> Values:
        containers = self.run.containers
        source = arguments.at(0)
        kind = _SEQUENCES.get(name, "list")
        elements = containers.elements(source, site) if source else ()
        self.run.calls.call(arguments.keywords.get("key", ()), Arguments([elements]), site)
        each = containers.exact(source)
        if each is not None and name in ("list", "tuple"):
            return (containers.sequence(each, kind, site),)
        return (containers.of(elements, kind, site),)

    def _dict(self, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        made = run.new(site, kind="dict")
        if name == "defaultdict":
            run.heap.write(made.attrs, "default_factory", arguments.at(0))
            arguments = arguments.after(1)
        run.containers.merge(made, UNKNOWN if name == "Counter" else arguments.at(0), site)
        run.heap.write_all(made.items, arguments.keywords)
        if arguments.star_kwargs:
            run.heap.add(made.items, ANY_KEY, arguments.star_kwargs)
        return (made,)

    def _namespace(self, name: str, arguments: Arguments, site: Site) -> Values:
        made = self.run.new(site, f"types.{name}")
        self.run.heap.write_all(made.attrs, arguments.keywords)
        if arguments.star_kwargs:
            self.run.heap.write(made.attrs, ANY_KEY, arguments.star_kwargs)
        return (made,)

    def _lazy(self, elements: Values, arguments: Arguments, site: Site) -> Values:
        """An iterator over `elements`, which keeps the arguments that it was made from."""
        made = self.run.containers.of(elements or UNKNOWN, "iterator", site)
        self.run.heap.write(made.retained, "", arguments.everything())
        return (made,)

    def _iterator(self, name: str, arguments: Arguments, site: Site) -> Values:
        containers, calls = self.run.containers, self.run.calls
        if name == "iter" and len(arguments.positional) == 2:
            elements = calls.call(arguments.at(0), Arguments(), site)
        elif name == "repeat":
            elements = arguments.at(0)
        elif name == "chain":
            elements = containers.elements(arguments.everything(), site)
        elif name == "filter":
            elements = containers.elements(arguments.at(1, "iterable"), site)
            calls.call(arguments.at(0), Arguments([elements]), site)
        else:
            elements = containers.elements(arguments.at(0, "iterable"), site)
        if name == "from_iterable":
            elements = containers.elements(elements, site)
        return self._lazy(elements, arguments, site)

    def _zip(self, name: str, arguments: Arguments, site: Site) -> Values:
        containers = self.run.containers
        sources = arguments.positional[:1] if name == "enumerate" else arguments.positional
        columns = [containers.elements(source, site) for source in sources]
        rest = containers.elements(arguments.star_args, site) if arguments.star_args else ()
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
        """The calls that make one value of many."""
        run = self.run
        if name in _FOLDED and not arguments.star_args and not arguments.keywords and not run.repeating:
            if name == "min" and run.const(0) in arguments.positional:
                return run.const(0)
            if folded := run.expressions.known(fold.apply(_FOLDED[name], *arguments.positional)):
                return folded
        if name in ("int", "bool"):
            return UNKNOWN
        if name in ("min", "max") and len(arguments.positional) > 1:
            run.escape(union(*arguments.positional), site)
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
        targets = arguments.at(0)
        names = strings(arguments.at(1))
        if len(names) < len(arguments.at(1)):
            names = [*_ordinary_attributes(targets), COMPUTED_NAME]
        found = [self.run.attributes.get(targets, attribute, site) for attribute in names]
        return union(*found, arguments.at(2))

    def _setattr(self, name: str, arguments: Arguments, site: Site) -> Values:
        names = strings(arguments.at(1))
        is_known = len(arguments.at(1)) == len(names) == 1
        values = UNSET if name == "delattr" else arguments.at(2)
        self.run.attributes.set(arguments.at(0), names[0] if is_known else None, values, site)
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

    def _super(self, name: str, arguments: Arguments, site: Site) -> Values:
        frame = self.run.frame
        owner = frame.function.owner if frame.function else None
        classes = [cls for cls in arguments.at(0) or (owner,) if isinstance(cls, Class)]
        return tuple(Super(cls, arguments.at(1) or frame.receiver) for cls in classes) or UNKNOWN

    def _type(self, name: str, arguments: Arguments, site: Site) -> Values:
        if len(arguments.positional) == 3:
            return self.run.definitions.made_by_call("builtins.type", arguments, site)
        note_inspected(arguments.at(0), site)
        return union(*((obj.cls,) if isinstance(obj, Instance) and obj.cls else UNKNOWN for obj in arguments.at(0)))

    def _sentinel(self, name: str, arguments: Arguments, site: Site) -> Values:
        """Pickle looks a sentinel up by its name, as it does a type."""
        return self.run.definitions.made_by_call("builtins.sentinel", arguments, site)

    def _isinstance(self, name: str, arguments: Arguments, site: Site) -> Values:
        for kind in (*arguments.at(1), *(item for kinds in arguments.at(1) for item in kinds.targets("item"))):
            if isinstance(kind, Class):
                kind.tested = kind.tested or site
            elif _may_tell_functions_apart(kind):
                for function in arguments.at(0):
                    if isinstance(function, Function):
                        function.type_tested = function.type_tested or site
        return UNKNOWN

    def _descriptor(self, name: str, arguments: Arguments, site: Site) -> Values:
        for function in arguments.at(0):
            if isinstance(function, Function):
                function.binding = _BINDINGS[name]
                if setter := arguments.at(1, "fset"):
                    self.run.heap.write(function.attrs, "setter", setter)
        return arguments.at(0) or UNKNOWN

    def _copy(self, name: str, arguments: Arguments, site: Site) -> Values:
        heap = self.run.heap
        copies: dict[Obj, Obj] = {}

        def clone(values: Values, depth: int) -> Values:
            for function in values if name == "deepcopy" else ():
                if isinstance(function, Function):
                    function.deep_copied = function.deep_copied or site
            for obj in instances(values):
                if obj not in copies and depth and not obj.launched_at:
                    made = copies[obj] = self.run.containers.copy(obj, site)
                    for slots in (made.attrs, made.items, made.retained):
                        heap.write_all(slots, {key: clone(inner, depth - 1) for key, inner in slots.items()})
            return tuple(copies.get(obj, obj) for obj in values)

        results = clone(arguments.at(0), _DEEPEST_COPY if name == "deepcopy" else 1)
        if name == "replace":
            for made in instances(results):
                heap.write_all(made.attrs, arguments.keywords)
        return results or UNKNOWN

    def _partial(self, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        made = run.new(site, "functools.partial")
        positional = run.containers.sequence(arguments.positional[1:], "tuple", site, arguments.star_args)
        keywords = run.containers.of_keywords(arguments.keywords, arguments.star_kwargs, site)
        run.heap.write_all(made.attrs, {"func": arguments.at(0), "args": (positional,), "keywords": (keywords,)})
        return (made,)

    def call_partial(self, made: Instance, arguments: Arguments, site: Site) -> Values:
        given = Arguments()
        self.run.containers.spread(present(made.attrs.get("args", ())), given, site)
        self.run.containers.spread_keywords(present(made.attrs.get("keywords", ())), given)
        given.positional += arguments.positional
        given.keywords |= arguments.keywords
        given.star_args, given.star_kwargs = (
            union(given.star_args, arguments.star_args),
            union(given.star_kwargs, arguments.star_kwargs),
        )
        return self.run.calls.call(present(made.attrs.get("func", ())), given, site)

    def _wraps(self, name: str, arguments: Arguments, site: Site) -> Values:
        for wrapper in arguments.at(0):
            for wrapped in arguments.at(1):
                if isinstance(wrapper, Function) and isinstance(wrapped, Function):
                    wrapper.wraps, wrapper.qualname, wrapper.module = wrapped, wrapped.qualname, wrapped.module
                elif isinstance(wrapper, Instance):
                    self.run.heap.write(wrapper.attrs, "__wrapped__", (wrapped,))
        return arguments.at(0) or UNKNOWN

    def _bound(self, name: str, arguments: Arguments, site: Site) -> Values:
        functions = [obj for obj in arguments.at(0) if isinstance(obj, Function)]
        return tuple(Bound(function, arguments.at(1), site) for function in functions) or UNKNOWN


def _ordinary_attributes(values: Values) -> list[str]:
    """All the names, but for special ones, that a computed `getattr` may find on the values or their classes."""
    names: dict[str, None] = {}
    for obj in values:
        cls = class_of(obj)
        for owner in (obj, *(cls.lineage if cls else ())):
            names |= {name: None for name in owner.attrs if isinstance(name, str) and not name.startswith("__")}
    return list(names)


def _may_tell_functions_apart(kind: Obj) -> bool:
    """Whether a function may be an instance of this class where a `partial` is not, or the other way round."""
    if isinstance(kind, External):
        return package_of(kind.name) in ("types", "functools")
    return not (isinstance(kind, Instance) and kind.kind == "tuple")
