"""Tasks, results and queue items. They go by name, as under fork; only what the receiver lacks goes by value."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from types import FunctionType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import is_module
from jupyter_spawnsafe.objects.ownership import is_ipython_builtin
from jupyter_spawnsafe.runtime.errors import LargeGlobalWarning, warn_once
from jupyter_spawnsafe.runtime.pickling.base import Call
from jupyter_spawnsafe.runtime.pickling.pickler import Pickler
from jupyter_spawnsafe.runtime.pickling.reducers import modules
from jupyter_spawnsafe.runtime.process import main_namespace, state, streams, unsent
from jupyter_spawnsafe.runtime.process.peers import peers, tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import Unsendable
    from jupyter_spawnsafe.runtime.pickling.explain import Start
    from jupyter_spawnsafe.runtime.process.code_objects import PackedCode

_LARGE = 10_000_000


class MessagePickler(Pickler):
    # One is made for every message, so it has no `__init__` in Python.
    since = 0
    """When the queue was made that the message goes through. Only later workers can read it."""
    carried: frozenset[str] = frozenset()
    """The globals that the message brings along."""
    carries_globals = True

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is FunctionType:  # Nearly all that tiny tasks hold, so it is settled in the fewest steps.
            module, name = obj.__module__, obj.__qualname__
            is_named = getattr(sys.modules.get(module), "__dict__", {}).get(name) is obj
            if is_named and (module != "__main__" or self._receivers_define(name)):
                return NotImplemented
        if self.unsendables is None:
            return self.reduce(obj)
        return super().reducer_override(obj)

    def _receivers_define(self, name: str) -> bool:
        """Whether all receivers have a definition. An unknown one is taken to, as stock pickle takes it."""
        inventory = peers.common_inventory(self.since)
        return inventory is None or inventory.has_definition(name)

    def can_name(self, module: object, qualname: str) -> bool:
        if module == "__main__":
            return self._receivers_define(qualname.partition(".")[0])
        return module in sys.modules

    def reduce_function(self, function: FunctionType) -> Any:
        return self._reduce_definition(function)

    def reduce_class(self, cls: type) -> Any:
        return self._reduce_definition(cls)

    def _reduce_definition(self, definition: Any) -> Any:
        module, qualname = definition.__module__, definition.__qualname__
        if "<" not in qualname and main_namespace.find(module, qualname) is definition:
            if self.can_name(module, qualname):
                return NotImplemented
            return self.by_value(definition, None, qualname)
        inventory = peers.common_inventory(self.since)
        token = tokens.of(definition)
        if inventory is not None and token in inventory.tokens:
            return _definition_with, (token, qualname)
        return self.by_value(definition, None)

    def carry_globals(self, packed: PackedCode, names: frozenset[str]) -> object:
        if not self.carries_globals:
            return None
        calls = []
        inventory = peers.common_inventory(self.since)
        for name in names:
            value = main_namespace.get(name)
            if value is main_namespace.ABSENT:
                continue
            if is_module(value):
                submodules = modules.submodules(vars(value).get("__name__", ""), packed.attributes)
                calls += [Call(import_module, submodule) for submodule in submodules]
            is_there = inventory is not None and inventory.has_global(name, value)
            if is_there or name in self.carried or is_ipython_builtin(name, value):
                continue
            self.carried |= {name}
            if name in state.switch.exclude:
                value = Call(unsent.make, type(value).__name__, unsent.excluded(name))
            calls.append(Call(main_namespace.borrow, name, value, main_namespace.fingerprint_of(value)))
        return calls


def _definition_with(token: str, qualname: str) -> Any:
    definition = tokens.definition(token)
    if definition is None:
        raise LookupError(f"this process does not have {qualname}, which the sender took it to have")
    return definition


class Pickled:
    """A message that has been pickled already."""

    def __init__(self, data: memoryview, package: str) -> None:
        self.data = data
        self.package = package

    def __reduce__(self) -> Any:
        # Our `dumps` passes the data on as it is. Any other pickler wraps it.
        return _loads, (bytes(self.data), self.package)


def stock_pickler(package: str) -> Any:
    """The `ForkingPickler` of `multiprocessing` or of a copy of it."""
    return import_module(f"{package}.reduction").ForkingPickler


def _loads(data: bytes, package: str) -> Any:
    return stock_pickler(package).loads(data)


def dumps(obj: object, protocol: int | None = None, since: int = 0) -> memoryview:
    """Pickle a message. `since` is when the queue was made that it goes through, if that is known."""
    if type(obj) is Pickled:
        return obj.data
    if streams.output.is_unconfirmed:
        streams.confirm()  # What a worker printed shows before whatever this message makes the parent print.
    buffer = io.BytesIO()
    pickler = MessagePickler(buffer, protocol)
    pickler.since = since
    try:
        pickler.dump(obj)
    except (RecursionError, MemoryError):
        raise
    except Exception:
        return _dumps_with_placeholders(obj, protocol, since)
    if pickler.carried and buffer.tell() > _LARGE:
        _warn_of_size(pickler.carried, buffer.tell())
    return buffer.getbuffer()


def _dumps_with_placeholders(obj: object, protocol: int | None, since: int) -> memoryview:
    """Raise if the message itself holds what cannot be sent. If only a global does, that raises when it is used."""
    from jupyter_spawnsafe.runtime.pickling import explain

    unsendables: dict[int, Unsendable] = {}

    def dump_to(buffer: io.BytesIO) -> MessagePickler:
        pickler = MessagePickler(buffer, protocol)
        pickler.unsendables = unsendables
        pickler.since = since
        pickler.dump(obj)
        return pickler

    trial = dump_to(io.BytesIO())
    trial.carries_globals = False  # The search starts from each global by itself.
    starts = _starts_of_message(obj)
    paths = explain.find_paths(starts, unsendables, trial.reduce_fully, enters_definitions=False)
    if paths:
        raise explain.refusal(paths, unsendables)
    carried = [(name, main_namespace.get(name)) for name in sorted(trial.carried)]
    paths = explain.find_paths([*carried, *starts], unsendables, trial.reduce_fully, enters_definitions=True)
    for identity, unsendable in unsendables.items():
        unsendable.reason = explain.reason(paths.get(identity, "a part of a global"), unsendable)
    buffer = io.BytesIO()
    dump_to(buffer)
    return buffer.getbuffer()


def _starts_of_message(message: Any) -> list[Start]:
    """The parts of a message, named as its sender thinks of them."""
    from jupyter_spawnsafe.runtime.pickling import explain

    is_of_a_pool = type(message) is tuple and [type(part) for part in message[:2]] == [int, int]
    is_of_an_executor = type(message).__module__ == "concurrent.futures.process"
    starts: list[Start] = []
    if is_of_a_pool and len(message) == 5:  # The job, the index, the function, its arguments and its keywords.
        starts = _starts_of_task(*message[2:])
    elif is_of_a_pool and len(message) == 3 and type(message[2]) is tuple:  # The job, the index, (success, result).
        starts = [("result", message[2][-1])]
    elif is_of_an_executor and hasattr(message, "fn"):
        starts = _starts_of_task(message.fn, message.args, message.kwargs)
    elif is_of_an_executor:
        starts = [("result", getattr(message, "result", None))]
    return [*starts, (explain.name_of(message, "message"), message)]


def _starts_of_task(function: object, args: object, kwargs: object) -> list[Start]:
    from jupyter_spawnsafe.runtime.pickling import explain

    if type(args) is not tuple or type(kwargs) is not dict:
        return []
    chunk = private.chunk_of_calls(function, args)
    if chunk is None:
        return explain.starts_of_call(function, args, kwargs)
    function, calls = chunk
    return [start for arguments in calls for start in explain.starts_of_call(function, arguments, {})]


def _warn_of_size(names: frozenset[str], size: int) -> None:
    text = (
        f"each task carries the globals {', '.join(sorted(names))} and weighs {size / 1e6:.0f} MB. To send them "
        "only once, read them in a top-level function that is defined before the workers start."
    )
    warn_once(text, f"tasks carry {sorted(names)}", LargeGlobalWarning)
