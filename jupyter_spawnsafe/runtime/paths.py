"""Say where something that cannot be sent is, what it is, and what to do about it. This runs only on failure."""

from __future__ import annotations

import builtins
from collections import deque
from contextlib import suppress
from functools import cache, partial
from types import FunctionType, MethodType

from jupyter_spawnsafe.runtime import internals, namespace, unsent
from jupyter_spawnsafe.runtime.errors import UnsendableError, describe
from jupyter_spawnsafe.runtime.reducers import instances

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Iterator
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Hole

    Reduce = Callable[[Any], Any]

_ATOMS = {type(None), bool, int, float, str, bytes, bytearray}
_LISTS = (list, tuple, set, frozenset)
_IN_WORKER = "in the worker (in an initializer, a worker_init_fn or on first use)"
_REPAIRS = {  # By a word in the type's full name.
    "generator": "keep a list, or the function that makes the generator, and call that in the worker",
    "Pool": "keep the pool out of what its tasks carry: use a local variable, or drop it in __getstate__",
    "Executor": "keep the executor out of what its tasks carry: use a local variable, or drop it in __getstate__",
    "multiprocess": "give it to the worker when it starts (as an argument, in initargs or as a global)",
    "Connection": f"keep the address, and connect {_IN_WORKER}",
    "Cursor": f"keep the address, and connect {_IN_WORKER}",
    "_io": f"keep the path, and open the file {_IN_WORKER}",
    "Tensor": "send tensor.detach().cpu()",
    "Shell": "use subprocess in place of IPython's shell commands and magics",
}


def find(
    roots: Iterable[tuple[str, object]], targets: Collection[int], reduce: Reduce, *, definitions: bool
) -> dict[int, str]:
    """The shortest path to each target, along what is pickled.

    Without `definitions`, it enters neither classes nor top-level functions, which a worker treats as globals.
    """
    queue = deque(((None, label), value) for label, value in roots)
    seen: dict[int, object] = {}
    found: dict[int, str] = {}
    while queue and len(found) < len(targets):
        trail, value = queue.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if id(value) in targets:
            found[id(value)] = _spell(trail)
        elif definitions or not _is_definition(value):
            with suppress(Exception):
                steps = _children(value, reduce)
                queue.extend(((trail, step), child) for step, child in steps if type(child) not in _ATOMS)  # type: ignore[misc]
    return found


def _is_definition(value: Any) -> bool:
    if type(value) is FunctionType:
        return namespace.find(value.__module__, value.__qualname__) is value
    return namespace.is_class(value)


def _spell(trail: Any) -> str:
    steps = []
    while trail is not None:
        trail, step = trail
        steps.append(step)
    return "".join(reversed(steps))


def _children(value: Any, reduce: Reduce) -> Iterator[tuple[str, object]]:
    if type(value) is dict or type(value) in _LISTS:
        yield from _parts(value)
        return
    reduced = reduce(value)
    if type(reduced) is not tuple:
        return
    labels = {id(part): label for label, part in _parts(value)}
    pieces = [reduced[0], *reduced[1:3], *(list(items) for items in reduced[3:5] if items is not None)]
    opened = set()
    for piece in pieces:  # Containers that only the reduce value has are no step of the path.
        if id(piece) in labels or type(piece) not in (dict, *_LISTS):
            yield labels.get(id(piece), ""), piece
        elif id(piece) not in opened:
            opened.add(id(piece))
            pieces += [*piece, *piece.values()] if type(piece) is dict else piece


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    """What a person would call the parts of an object."""
    kind = type(value)
    if issubclass(kind, dict):
        for key, item in dict.items(value):
            yield "", key
            yield f"[{key!r}]" if type(key) in _ATOMS else "[...]", item
    elif issubclass(kind, (list, tuple)):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif kind in _LISTS:
        yield from (("{...}", item) for item in value)
    elif kind is FunctionType:
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        yield from ((f".<captured {name}>", cell) for name, cell in cells)
        yield ".__defaults__", value.__defaults__
    elif kind is MethodType:
        yield ".__self__", value.__self__
    elif kind is partial:
        yield from ((f".{name}", getattr(value, name)) for name in ("func", "args", "keywords"))
    if kind not in (dict, *_LISTS):
        layers = internals.submodules_of(instances.attributes(value) or {})
        named = {**(instances.attributes(value) or {}), **instances.slot_values(value)}
        yield from ((f".{name}", item) for name, item in named.items() if item is not layers)
        yield from ((f"[{name}]" if name.isdigit() else f".{name}", item) for name, item in layers.items())


def kind_name(value: object) -> str:
    kind = type(value)
    return kind.__qualname__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__name__}"


def explain(path: str, hole: Hole) -> str:
    if unsent.is_unsent(hole.value):
        return unsent.reason(hole.value)
    kind = kind_name(hole.value)
    usual = f"make it {_IN_WORKER}, or leave it out in __getstate__"
    repair = next((repair for word, repair in _REPAIRS.items() if word in kind), usual)
    return (
        f"{path} (of type {kind}) cannot be sent to another process ({describe(hole.cause)}). To repair it, {repair}."
    )


def refusal(paths: dict[int, str], holes: dict[int, Hole]) -> UnsendableError:
    """One error that names them all."""
    first = holes[next(iter(paths))].cause
    lines = [explain(path, holes[identity]) for identity, path in list(paths.items())[:5]]
    cause: type = type(first)
    error = _also(cause)("\n".join(lines))
    error.__cause__ = first
    return error


@cache
def _also(cause: type) -> type[UnsendableError]:
    """An UnsendableError that is caught by whatever caught the stock error."""
    if issubclass(UnsendableError, cause) or getattr(builtins, cause.__name__, None) is not cause:
        return UnsendableError
    try:
        body = {"__module__": UnsendableError.__module__, "__reduce__": lambda self: (_rebuild, (cause, *self.args))}
        return type(UnsendableError.__name__, (UnsendableError, cause), body | {"__init__": Exception.__init__})
    except TypeError:
        return UnsendableError


def _rebuild(cause: type, message: str) -> UnsendableError:
    return _also(cause)(message)


def call_roots(function: Any, args: Iterable[object], kwargs: dict[str, object]) -> list[tuple[str, object]]:
    """The parts of a call, under the names that the function gives them."""
    roots = list(kwargs.items())
    bound = type(function) is MethodType
    code = getattr(function.__func__ if bound else function, "__code__", None)
    names = code.co_varnames[bound : code.co_argcount] if type(code).__name__ == "code" and code else ()
    roots += [(names[index] if index < len(names) else f"args[{index}]", value) for index, value in enumerate(args)]
    if bound:
        roots.append((name_of(function.__self__, "self"), function.__self__))
    return [*roots, (name_of(function, "target"), function)]


def name_of(value: object, otherwise: str) -> str:
    """Its name in the notebook."""
    names = (name for name, other in list(namespace.current().items()) if other is value and name[:1] != "_")
    return next(names, otherwise)
