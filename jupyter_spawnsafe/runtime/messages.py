"""Tasks, results and queue items. They go by name, as under fork; only what the receiver lacks goes by value."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from types import FunctionType

from jupyter_spawnsafe.runtime import codes, internals, namespace, options, peers, streams, unsent
from jupyter_spawnsafe.runtime.pickler import Pickler
from jupyter_spawnsafe.runtime.reducers import modules
from jupyter_spawnsafe.runtime.reducers.calls import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Hole

_LARGE = 10_000_000


class MessagePickler(Pickler):
    carried: frozenset[str] = frozenset()
    since = 0

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is FunctionType:  # Nearly all that tiny tasks hold, so it is settled in the fewest steps.
            module, name = obj.__module__, obj.__qualname__
            is_named = getattr(sys.modules.get(module), "__dict__", {}).get(name) is obj
            if is_named and (module != "__main__" or self._is_held(name)):
                return NotImplemented
        return super().reducer_override(obj) if self.holes is not None else self.reduce(obj)

    def _is_held(self, name: str) -> bool:
        """With no known receiver this is assumed, as stock pickle does: the receiver may be another program."""
        audience = peers.audience(self.since)
        return audience is None or audience.has_definition(name)

    def can_name(self, module: object, qualname: str) -> bool:
        if module == "__main__":
            return self._is_held(qualname.partition(".")[0])
        return module in sys.modules

    def function(self, function: FunctionType) -> Any:
        return self._definition(function, function.__module__)

    def cls(self, cls: type) -> Any:
        return self._definition(cls, cls.__module__)

    def _definition(self, definition: Any, module: object) -> Any:
        qualname = definition.__qualname__
        named = "<" not in qualname and namespace.find(module, qualname) is definition
        if named and self.can_name(module, qualname):
            return NotImplemented
        audience = peers.audience(self.since)
        if not named and audience is not None and (token := peers.known_token(definition)) in audience.tokens:
            return _held, (token, qualname)
        return self.by_value(definition, None, qualname if named else None)

    def globals_for(self, packed: codes.Packed, names: frozenset[str]) -> object:
        calls, audience = [], peers.audience(self.since)
        for name in names:
            value = namespace.get(name)
            if value is namespace.ABSENT:
                continue
            if namespace.is_module(value):
                inner = modules.submodules(vars(value).get("__name__", ""), packed.attributes)
                calls += [Call(import_module, submodule) for submodule in inner]
            is_held = audience is not None and audience.has_global(name, value)
            if is_held or name in self.carried or namespace.is_ipython_s(name, value):
                continue
            self.carried |= {name}
            if name in options.exclude:
                value = Call(unsent.make, type(value).__name__, unsent.excluded(name))
            calls.append(Call(namespace.lend, name, value, namespace.mark_of(value)))
        return calls


def _held(token: str, qualname: str) -> Any:
    if (definition := peers.registered(token)) is None:
        raise LookupError(f"this process does not have {qualname}, which the sender took it to have")
    return definition


class Pickled:
    """A message that has been pickled already."""

    def __init__(self, data: memoryview, package: str) -> None:
        self.data, self.package = data, package

    def __reduce__(self) -> Any:
        """For any `dumps` but ours, which knows better."""
        return _loads, (bytes(self.data), self.package)


def _loads(data: bytes, package: str) -> Any:
    return import_module(f"{package}.reduction").ForkingPickler.loads(data)


def dumps(obj: object, protocol: int | None = None, since: int = 0) -> memoryview:
    """`since` is when the queue was made that this goes through, if that is known."""
    if type(obj) is Pickled:
        return obj.data
    if streams.unconfirmed:
        streams.confirm()  # What a worker printed shows before whatever this message makes the parent print.
    buffer = io.BytesIO()
    pickler = MessagePickler(buffer, protocol)
    pickler.since = since
    try:
        pickler.dump(obj)
    except (RecursionError, MemoryError):
        raise
    except Exception:
        return _dumps_around_holes(obj, protocol, since)
    if pickler.carried and buffer.tell() > _LARGE:
        _warn_of_size(pickler.carried, buffer.tell())
    return buffer.getbuffer()


def _dumps_around_holes(obj: object, protocol: int | None, since: int) -> memoryview:
    """Raise if the message itself holds what cannot be sent. If only a global does, that raises when it is used."""
    from jupyter_spawnsafe.runtime import paths

    holes: dict[int, Hole] = {}

    def attempt() -> tuple[MessagePickler, io.BytesIO]:
        buffer = io.BytesIO()
        pickler = MessagePickler(buffer, protocol)
        pickler.holes, pickler.since = holes, since
        pickler.dump(obj)
        return pickler, buffer

    pickler, _ = attempt()
    carried = [(name, namespace.get(name)) for name in sorted(pickler.carried)]
    pickler.globals_for = lambda packed, names: None  # type: ignore[method-assign]

    def reduce(value: Any) -> Any:
        return None if internals.is_torch_memory(value) else pickler.reduce_fully(value)

    if own := paths.find(_roots(obj), holes, reduce, definitions=False):
        raise paths.refusal(own, holes)
    found = paths.find([*carried, *_roots(obj)], holes, reduce, definitions=True)
    for identity, hole in holes.items():
        hole.reason = paths.explain(found.get(identity, "a part of a global"), hole)
    return attempt()[1].getbuffer()


def _roots(message: Any) -> list[tuple[str, object]]:
    """The parts of a message, named as its sender thinks of them."""
    from jupyter_spawnsafe.runtime import paths

    call: Any = None
    numbered = type(message) is tuple and [type(part) for part in message[:2]] == [int, int]
    if numbered and len(message) == 5:  # A Pool's task.
        call = message[2:]
    elif numbered and len(message) == 3 and type(message[2]) is tuple:
        return [("result", message[2][-1]), ("message", message)]
    elif type(message).__module__ == "concurrent.futures.process" and hasattr(message, "fn"):
        call = message.fn, message.args, message.kwargs
    elif type(message).__module__ == "concurrent.futures.process":
        return [("result", getattr(message, "result", None)), ("message", message)]
    roots: list[tuple[str, object]] = []
    if call and type(call[1]) is tuple and type(call[2]) is dict:
        function, args, kwargs = call
        if chunk := internals.chunk_of_calls(function, args):
            roots = [root for each in chunk[1] for root in paths.call_roots(chunk[0], each, {})]
        else:
            roots = paths.call_roots(function, args, kwargs)
    return [*roots, (paths.name_of(message, "message"), message)]


def _warn_of_size(names: frozenset[str], size: int) -> None:
    import warnings

    from jupyter_spawnsafe.runtime.errors import LargeGlobalWarning

    warnings.warn(
        f"each task carries the globals {', '.join(sorted(names))} and weighs {size / 1e6:.0f} MB. To send them "
        "only once, read them in a top-level function that is defined before the workers start.",
        LargeGlobalWarning,
        stacklevel=1,
    )
