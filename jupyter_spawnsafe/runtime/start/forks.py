"""Under fork a worker has everything already. We only note that, so that messages do not carry it again."""

from __future__ import annotations

import os
from types import FunctionType

from jupyter_spawnsafe.runtime import codes, namespace, options, peers, report
from jupyter_spawnsafe.runtime.reducers.functions import bound_definitions
from jupyter_spawnsafe.runtime.start import launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_forking: peers.Holdings | None = None


def start(process: Any, stock: Callable[[Any], Any]) -> Any:
    global _forking
    batch = launch.current.batch or launch.Batch()
    if batch.fork_holdings is None:
        batch.fork_holdings = _holdings()
        report.record_fork(process.name)
    else:
        report.add_worker()
    _forking = batch.fork_holdings
    popen = stock(process)
    _forking = None
    batch.popens.append(popen)
    peers.add_worker(popen, batch.fork_holdings)
    return popen


def _holdings() -> peers.Holdings:
    scope = dict(namespace.current())
    functions = [value for value in scope.values() if type(value) is FunctionType]
    classes = _classes_without_a_safe_name()
    tokens = {peers.token(each): each for each in (*bound_definitions(), *classes)}
    inherited = namespace.thaw.names if namespace.thaw is not None else ()
    holdings = peers.Holdings([*scope, *inherited], tokens, keep=tokens)
    # As under spawn, a lambda brings the current value of a global that no definition reads, such as a loop's.
    members = [getattr(value, "__func__", value) for cls in classes for value in vars(cls).values() if _is_code(value)]
    own = [
        function for function in functions + members if getattr(function, "__globals__", None) is namespace.current()
    ]
    read = {name for function in own for code in codes.nested(function.__code__) for name in code.co_names}
    holdings.replaceable = {
        name: value
        for name, value in scope.items()
        if name not in read and type(value) is not FunctionType and not namespace.is_class(value)
    }
    holdings.marks = {name: mark for name, value in holdings.replaceable.items() if (mark := namespace.mark_of(value))}
    return holdings


def _is_code(value: object) -> bool:
    return type(value) in (FunctionType, classmethod, staticmethod)


def _classes_without_a_safe_name() -> list[type]:
    """The notebook's classes and local ones. A message can name those only by a token that predates the fork."""
    seen: dict[int, type] = {}
    stack: list[type] = [object]
    while stack:
        subclasses: list[type] = type.__subclasses__(stack.pop())
        for cls in subclasses:
            if id(cls) not in seen:
                seen[id(cls)] = cls
                stack.append(cls)
    qualname = vars(type)["__qualname__"].__get__
    return [cls for cls in seen.values() if _is_notebook_s(cls) or "<locals>" in qualname(cls)]


def _is_notebook_s(cls: type) -> bool:
    module = cls.__dict__.get("__module__")
    return type(module) is str and module == "__main__"


def _in_child() -> None:
    launch.current.batch = None
    if options.enabled and _forking is not None:
        peers.set_parent(peers.Holdings(_forking.names, _forking.tokens, _forking.keep))
        namespace.lent.update(_forking.replaceable)
        namespace.marks.update(_forking.marks)


os.register_at_fork(after_in_child=_in_child)
