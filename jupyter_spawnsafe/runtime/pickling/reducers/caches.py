"""`functools.lru_cache`, with what it has cached: a forked worker does not compute that again.

A cache cannot be given entries or counts. So the copy wraps a `partial`, whose function can be replaced, and the
calls are replayed through it with a function that returns the cached result.
"""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache, partial

from jupyter_spawnsafe.runtime.process import cpython_layout, main_namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

    CachedCall = tuple[tuple[Any, ...], dict[str, Any], object]
    """The arguments, the keywords and the result."""

_MOST_CALLS_REPLAYED = 100_000  # Of hits, and of misses, which only `cache_info()` shows.
_NOT_COPIED = ("cache_parameters", "__annotate__")


def reduce(pickler: BasePickler, cached: Any) -> Any:
    module, qualname = cached.__module__, getattr(cached, "__qualname__", "")
    if main_namespace.find(module, qualname) is cached and pickler.can_name(module, qualname):
        return NotImplemented
    function, mark, entries = cpython_layout.cache_entries(cached)
    info = cached.cache_info()
    typed = cached.cache_parameters()["typed"]
    history: tuple[list[CachedCall], int, int] = ([], 0, 0)
    if pickler.is_snapshot:
        calls = [(*_arguments(key, mark, typed), result) for key, result in entries]
        history = (calls, info.hits, info.misses)
    attributes = {name: value for name, value in vars(cached).items() if name not in _NOT_COPIED}
    return _make, (info.maxsize, typed), (function, attributes, history), None, None, _fill


def _arguments(key: Any, mark: object, typed: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Undo a key: the positional arguments, then the mark and each keyword and value, then if `typed` the types."""
    if type(key) is not tuple:
        return (key,), {}
    positional = next((index for index, part in enumerate(key) if part is mark), None)
    if positional is None:
        count = len(key) // 2 if typed else len(key)
        return key[:count], {}
    rest = key[positional + 1 :]
    if typed:
        keywords = (len(rest) - positional) // 3  # Each has a name, a value and a type.
        rest = rest[: keywords * 2]
    return key[:positional], dict(zip(rest[::2], rest[1::2], strict=True))


def _make(size: int | None, typed: bool) -> Any:
    return lru_cache(size, typed)(partial(_miss))


def _miss(*args: object, **kwargs: object) -> None:
    """Count a miss, and cache nothing."""
    raise LookupError


def _give(result: object, /, *args: object, **kwargs: object) -> object:
    return result


def _fill(cached: Any, state: tuple[Any, dict[str, Any], tuple[list[CachedCall], int, int]]) -> None:
    function, attributes, (calls, hits, misses) = state
    wrapped, _, _ = cpython_layout.cache_entries(cached)
    for _ in range(min(misses - len(calls), _MOST_CALLS_REPLAYED)):
        with suppress(LookupError):
            cached()
    for args, kwargs, result in calls:
        wrapped.__setstate__((_give, (result,), {}, None))
        with suppress(Exception):  # A key that is still being unpickled may have no hash. It is computed again.
            cached(*args, **kwargs)
    if calls:
        args, kwargs, _ = calls[-1]  # The newest, so that the hits leave the order as it is.
        with suppress(Exception):
            for _ in range(min(hits, _MOST_CALLS_REPLAYED)):
                cached(*args, **kwargs)
    wrapped.__setstate__((function, (), {}, None))
    vars(cached).update(attributes)
