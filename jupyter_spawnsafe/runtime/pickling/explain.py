"""Say where something that cannot be sent is, what it is, and what to do about it. This runs only on failure."""

from __future__ import annotations

import builtins
from collections import OrderedDict, deque
from contextlib import suppress
from functools import cache, partial
from types import CodeType, FunctionType, MethodType

from jupyter_spawnsafe.objects import route
from jupyter_spawnsafe.objects.contents import CONTAINERS, LEAVES, instance_dict, is_class, slot_values
from jupyter_spawnsafe.runtime.errors import UnsendableError, describe
from jupyter_spawnsafe.runtime.pickling.reducers.instances import LeftBehindError
from jupyter_spawnsafe.runtime.pickling.wholes import Whole
from jupyter_spawnsafe.runtime.process import main_namespace, tables, unsent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import Unsendable

    Reduce = Callable[[Any], Any]
    Start = tuple[str, object]
    """An object from which to search, after the name that the user knows it by."""
    Step = Callable[[str], str]
    """Makes the path to a part from the path to its holder."""

_MOST_NAMED = 5
_IN_WORKER = "in the worker (in an initializer, a worker_init_fn or on first use)"


class _Visit:
    """An object that a search has reached, and how. Most are never spelled out."""

    __slots__ = ("holder", "step", "value")

    def __init__(self, value: object, step: Step, holder: _Visit | None) -> None:
        self.value = value
        self.step = step
        self.holder = holder

    def path(self) -> str:
        steps = []
        visit: _Visit | None = self
        while visit is not None:
            steps.append(visit.step)
            visit = visit.holder
        path = ""
        for step in reversed(steps):
            path = step(path)
        return path


def find_paths(
    starts: Iterable[Start], targets: dict[int, Unsendable], reduce: Reduce, *, enters_definitions: bool
) -> dict[int, str]:
    """By id, the shortest path to each target, along what `reduce` says is pickled.

    Without `enters_definitions` it finds only what the sender must refuse. So it stays out of classes and top-level
    functions, which a worker treats as globals, and passes over what a forked worker could not use either.
    """
    passed_over = set()
    if not enters_definitions:
        passed_over = {key for key, target in targets.items() if isinstance(target.cause, LeftBehindError)}
    waiting = deque(_Visit(value, _suffix(name), None) for name, value in starts)
    seen: dict[int, object] = {}
    found: dict[int, str] = {}
    while waiting and len(found) < len(targets) - len(passed_over):
        visit = waiting.popleft()
        value = visit.value
        if id(value) in seen or id(value) in passed_over:
            continue
        seen[id(value)] = value
        if id(value) in targets:
            found[id(value)] = visit.path()
        elif enters_definitions or not _is_definition(value):
            with suppress(Exception):  # The caller reports a target that has no path all the same.
                for step, child in _children(value, reduce):
                    if type(child) not in LEAVES:
                        waiting.append(_Visit(child, step, visit))
    return found


def would_share_memory(value: object) -> bool:
    """Whether reducing this would move it to shared memory."""
    return any(shares(value) for shares in tables.memory_sharers)


def _is_definition(value: Any) -> bool:
    if type(value) is FunctionType:
        return main_namespace.find(value.__module__, value.__qualname__) is value
    return is_class(value)


def _suffix(text: str) -> Step:
    return lambda path: path + text


def _attribute(name: object) -> Step:
    return partial(route.attribute_step, name=name)


_NO_STEP = _suffix("")
_OPENED = (*CONTAINERS, OrderedDict)  # Older releases of torch keep a module's children in the last.


def _children(value: Any, reduce: Reduce) -> Iterator[tuple[Step, object]]:
    """What pickling an object goes on to."""
    if type(value) in CONTAINERS:
        yield from _parts(value)
        return
    reduced = None if would_share_memory(value) else reduce(value)
    if type(reduced) is not tuple:
        return
    steps = {id(part): step for step, part in _parts(value)}
    pieces = list(reduced[:3])  # The callable, its arguments and the state.
    pieces += [list(items) for items in reduced[3:5] if items is not None]
    opened = set()
    for piece in pieces:
        if id(piece) in steps or type(piece) not in _OPENED:
            yield steps.get(id(piece), _NO_STEP), piece
        elif id(piece) not in opened:  # A container that only the reduce value has is no step of the path.
            opened.add(id(piece))
            pieces.extend(piece)
            if isinstance(piece, dict):
                pieces.extend(piece.values())


def _parts(value: Any) -> Iterator[tuple[Step, object]]:
    """What a person would call the parts of an object."""
    kind = type(value)
    if issubclass(kind, dict):
        for position, (key, item) in enumerate(dict.items(value)):
            yield _NO_STEP, key
            yield partial(route.key_step, key=key, position=position), item
    elif issubclass(kind, (list, tuple)):
        for index, item in enumerate(value):
            yield _suffix(f"[{index}]"), item
    elif kind in (set, frozenset):
        for item in value:
            yield _suffix("{...}"), item
    elif kind is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            yield _suffix(f".<captured {name}>"), cell
        yield _attribute("__defaults__"), value.__defaults__
    elif kind is MethodType:
        yield _attribute("__self__"), value.__self__
    elif kind is partial:
        for name in ("func", "args", "keywords"):
            yield _attribute(name), getattr(value, name)
    if kind not in CONTAINERS:
        yield from _attributes(value)


def _attributes(value: object) -> Iterator[tuple[Step, object]]:
    own = instance_dict(value) or {}
    # Where `self.__dict__ = self`, the attributes are keys, and as likely as any to be secrets.
    stored = {name: item for name, item in own.items() if own is not value or route.can_show_key(name)}
    for name, item in (stored | slot_values(value)).items():
        if name in tables.child_tables and isinstance(item, dict):
            for key, child in item.items():
                step = _suffix(f"[{key}]") if key.isdigit() else _attribute(key)
                yield step, child
        else:
            yield _attribute(name), item


def _repair(type_name: str, class_name: str) -> str:
    inherit = "give it to the worker when it starts (as an argument, in initargs or as a global)"
    by_word = {
        "generator": "keep a list, or the function that makes the generator, and call that in the worker",
        "Pool": "keep the pool out of what its tasks carry: use a local variable, or drop it in __getstate__",
        "Executor": "keep the executor out of what its tasks carry: use a local variable, or drop it in __getstate__",
        **dict.fromkeys(tables.packages, inherit),
        **tables.repairs,
        "Connection": f"keep the address, and connect {_IN_WORKER}",
        "Cursor": f"keep the address, and connect {_IN_WORKER}",
        "_io": f"keep the path, and open the file {_IN_WORKER}",
    }
    for word, repair in by_word.items():
        if word in type_name:
            return repair
    return (
        f"make it {_IN_WORKER}, or leave it out in __getstate__, or say how to make it again: "
        f"copyreg.pickle({class_name}, lambda obj: (function_that_makes_it, (its, arguments)))"
    )


def reason(path: str, unsendable: Unsendable) -> str:
    """The sentences that tell a user what could not be sent, and how to repair that."""
    if unsent.is_unsent(unsendable.value):
        return unsent.reason(unsendable.value)
    if isinstance(unsendable, Whole):
        part = unsendable.part
        starts = [(path, unsendable.value)]
        paths = find_paths(starts, {id(part.value): part}, unsendable.reduce, enters_definitions=True)
        inner = reason(paths.get(id(part.value), f"a part of {path}"), part)
        return f"{inner} It keeps all of {path} (of type {route.type_name(unsendable.value)}) from being sent."
    kind = route.type_name(unsendable.value)
    # A class of C may have no name that can be imported.
    cls = type(unsendable.value)
    class_name = kind if main_namespace.find(cls.__module__, cls.__qualname__) is cls else "type(the_object)"
    if isinstance(unsendable.cause, LeftBehindError):
        return f"{path} (of type {kind}) was not sent to this worker, because {unsendable.cause}."
    return (
        f"{path} (of type {kind}) cannot be sent to another process ({describe(unsendable.cause)}). "
        f"To repair it, {_repair(kind, class_name)}."
    )


def refusal(paths: dict[int, str], unsendables: dict[int, Unsendable]) -> UnsendableError:
    """One error for the objects at these paths."""
    named = list(paths)[:_MOST_NAMED]
    text = "\n".join(reason(paths[key], unsendables[key]) for key in named)
    cause = unsendables[named[0]].cause
    error = _make_error(type(cause), text)
    error.__cause__ = cause
    return error


def _make_error(cause: type, text: str) -> UnsendableError:
    return _error_class(cause)(text)


@cache
def _error_class(cause: type) -> type[UnsendableError]:
    """A subclass of UnsendableError that is caught by whatever caught the stock error, if that is a builtin one."""
    if issubclass(UnsendableError, cause) or getattr(builtins, cause.__name__, None) is not cause:
        return UnsendableError
    body = {
        "__module__": UnsendableError.__module__,
        "__init__": Exception.__init__,
        "__reduce__": lambda self: (_make_error, (cause, *self.args)),
    }
    try:
        return type(UnsendableError.__name__, (UnsendableError, cause), body)
    except TypeError:  # The two cannot be combined.
        return UnsendableError


def starts_of_call(function: Any, args: Iterable[object], kwargs: dict[str, object]) -> list[Start]:
    """The parts of a call, under the names that the function gives them."""
    starts = list(kwargs.items())
    parameters = _positional_parameters(function)
    for index, value in enumerate(args):
        name = parameters[index] if index < len(parameters) else f"args[{index}]"
        starts.append((name, value))
    if type(function) is MethodType:
        starts.append((name_of(function.__self__, "self"), function.__self__))
    starts.append((name_of(function, "target"), function))
    return starts


def _positional_parameters(function: Any) -> tuple[str, ...]:
    if type(function) is MethodType:
        return _positional_parameters(function.__func__)[1:]
    code = getattr(function, "__code__", None)
    return code.co_varnames[: code.co_argcount] if type(code) is CodeType else ()


def name_of(value: object, otherwise: str) -> str:
    """The name of a global that holds this object."""
    for name, other in list(main_namespace.current().items()):
        if other is value and not name.startswith("_"):
            return name
    return otherwise
