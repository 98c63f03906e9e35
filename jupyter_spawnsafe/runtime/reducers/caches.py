"""`functools.lru_cache`, with what it has cached: a forked worker does not compute that again."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache, partial

from jupyter_spawnsafe.runtime import internals, namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler

_MOST_CALLS_REPLAYED = 100_000  # To restore the counts of `cache_info()`, which cannot be set.


def reduce(pickler: Pickler, cached: Any) -> Any:
    module, qualname = cached.__module__, getattr(cached, "__qualname__", "")
    if namespace.find(module, qualname) is cached and pickler.can_name(module, qualname):
        return NotImplemented
    function, mark, entries = internals.cache_entries(cached)
    hits, misses, size, _ = cached.cache_info()
    typed = cached.cache_parameters()["typed"]
    calls = [(*_arguments(key, mark, typed), result) for key, result in entries]
    history = (calls, hits, misses) if pickler.inherits else ([], 0, 0)
    attributes = {name: value for name, value in vars(cached).items() if name != "cache_parameters"}
    attributes.pop("__annotate__", None)
    return _make, (size, typed), (function, attributes, history), None, None, _fill


def _arguments(key: Any, mark: object, typed: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Undo a key: the positional arguments, then the mark and each keyword and value, then the types."""
    if type(key) is not tuple:
        return (key,), {}
    split = next((index for index, part in enumerate(key) if part is mark), None)
    if split is None:
        return key[: len(key) // 2] if typed else key, {}
    rest = key[split + 1 :]
    if typed:
        rest = rest[: (len(rest) - split) // 3 * 2]
    return key[:split], dict(zip(rest[::2], rest[1::2], strict=True))


def _make(size: int | None, typed: bool) -> Any:
    # A cache's function cannot be replaced, but that of a `partial` can.
    return lru_cache(size, typed)(partial(_fail))


def _fail(*args: object, **kwargs: object) -> None:
    raise LookupError


def _fill(cached: Any, state: tuple[Any, dict[str, Any], tuple[list[Any], int, int]]) -> None:
    function, attributes, (calls, hits, misses) = state
    switch = internals.cache_entries(cached)[0]
    for _ in range(min(misses - len(calls), _MOST_CALLS_REPLAYED)):
        with suppress(LookupError):
            cached()
    for args, kwargs, result in calls:
        switch.__setstate__((lambda result, /, *args, **kwargs: result, (result,), {}, None))
        with suppress(Exception):  # A key that is still being unpickled may have no hash yet.
            cached(*args, **kwargs)
    with suppress(Exception):
        for _ in range(min(hits, _MOST_CALLS_REPLAYED)):
            cached(*calls[-1][0], **calls[-1][1])
    switch.__setstate__((function, (), {}, None))
    vars(cached).update(attributes)


BY_TYPE = {type(lru_cache(len)): reduce}
