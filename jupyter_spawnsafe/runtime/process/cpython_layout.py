"""Read state that CPython offers no interface for, from how it happens to lay an object out.

No release promises any of this, and a wrong reading would be a silent difference. So each trick has a self-test, which
runs at its first use. If that fails, a warning says so, and the trick raises in place of giving an answer.
"""

from __future__ import annotations

import gc
import io
import itertools
import pickle
import sys
import threading
import weakref
from collections import OrderedDict
from functools import lru_cache, partial
from types import MappingProxyType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.errors import UnsupportedPythonError, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any


class Trick:
    """A function that leans on CPython's layout, with the test that tells whether it still can."""

    def __init__(self, purpose: str, function: Callable[..., Any], self_test: Callable[[], bool]) -> None:
        self._purpose = purpose
        self._function = function
        self._self_test = self_test
        self._works: bool | None = None

    def works(self) -> bool:
        if self._works is None:
            try:
                self._works = self._self_test()
            except (RecursionError, MemoryError):  # These say nothing of the layout.
                raise
            except Exception:  # A layout that has changed can fail in any way.
                self._works = False
            if not self._works:
                warn(self._failure())
        return self._works

    def __call__(self, *args: Any) -> Any:
        if not self.works():
            raise UnsupportedPythonError(self._failure())
        return self._function(*args)

    def _failure(self) -> str:
        return f"the reducers cannot {self._purpose} on Python {sys.version.split()[0]}, where their self-test fails"


def _cache_entries(cached: Any) -> tuple[Any, object, list[tuple[Any, Any]]]:
    """An `lru_cache`'s function, the mark before keywords in its keys, and its entries, oldest first.

    The cache shows these to the garbage collector: its type; if it is bounded, the key, the result and the type of
    each link; then its table, its function and the mark, which is the last bare `object`.
    """
    parts = gc.get_referents(cached)
    position = max(index for index, part in enumerate(parts) if type(part) is object)
    table, function, mark = parts[position - 2 : position + 1]
    if cached.cache_info().maxsize is None:
        return function, mark, list(table.items())
    links = parts[1 : position - 2]
    return function, mark, list(zip(links[0::3], links[1::3], strict=True))


def _test_cache_entries() -> bool:
    """Also test the form of the keys, and that a `partial` can be given another function, as a refill needs."""
    for size in (None, 8):
        function: Any = partial(min)
        cached = lru_cache(size, typed=True)(function)
        cached("a", "b")
        function.__setstate__((max, (), {}, None))
        cached("c", "de", key=len)
        found, mark, entries = _cache_entries(cached)
        first = ("a", "b", str, str)
        second = ("c", "de", mark, "key", len, str, str, type(len))
        if found is not function or entries != [(first, "a"), (second, "de")]:
            return False
    return True


def _newline_setting(text_file: Any) -> str | None:
    """The `newline` that a text file was opened with: the string after its encoding, as the collector sees them."""
    strings = [part for part in gc.get_referents(text_file) if type(part) is str]
    return strings[1] if strings[1] in ("", "\n", "\r", "\r\n") else None


def _test_newline_setting() -> bool:
    settings = (None, "", "\n", "\r", "\r\n")
    return all(_newline_setting(io.TextIOWrapper(io.BytesIO(), "utf-8", newline=each)) == each for each in settings)


def _times_held(reentrant_lock: Any) -> int:
    """How many times this thread holds an `RLock`. Only its `repr` tells without releasing it."""
    if not private.is_held_by_this_thread(reentrant_lock):
        return 0
    return int(repr(reentrant_lock).split("count=")[1].split()[0])


def _test_times_held() -> bool:
    lock = threading.RLock()
    with lock, lock:
        held = _times_held(lock)
    return (held, _times_held(lock)) == (2, 0)


def _mapping_behind(view: object) -> Any:
    """The mapping behind a dictionary's view or a `MappingProxyType`: all that it shows to the collector."""
    (mapping,) = gc.get_referents(view)
    return mapping


def _test_mapping_behind() -> bool:
    plain, ordered = {0: 0}, OrderedDict(a=0)
    views = [(plain.keys(), plain), (MappingProxyType(plain), plain), (ordered.items(), ordered)]
    return all(_mapping_behind(view) is mapping for view, mapping in views)


def _proxy_target(proxy: Any) -> object:
    """The object behind a weak proxy. The proxy forwards `__repr__`, which comes back bound to the object."""
    return proxy.__repr__.__self__


def _test_proxy_target() -> bool:
    target = {0}
    return _proxy_target(weakref.proxy(target)) is target


def _count_arguments(counter: object) -> Any:
    """The arguments that make an `itertools.count` like this one. Since Python 3.14 only its `repr` has them."""
    from ast import literal_eval

    return literal_eval(repr(counter).removeprefix("count").replace(")", ",)"))


def _test_count_arguments() -> bool:
    return [_count_arguments(itertools.count(3)), _count_arguments(itertools.count(1, 0.5))] == [(3,), (1, 0.5)]


def _holders_of(value: object) -> list[Any]:
    """The objects that hold this one, directly or through their `__dict__`. An `mmap` does not know what it maps."""
    holders = gc.get_referrers(value)
    dictionaries = [holder for holder in holders if type(holder) is dict]
    return holders + gc.get_referrers(*dictionaries)


class _Holder:
    def __init__(self, value: object) -> None:
        self.value = value


def _test_holders_of() -> bool:
    holder = _Holder([])
    return any(found is holder for found in _holders_of(holder.value))


def _seed_memo(pickler: pickle.Pickler, objects: list[object]) -> None:
    """Make a new pickler refer to these objects by their index, as if it had written them already."""
    pickler.memo = {id(obj): (index, obj) for index, obj in enumerate(objects)}


def _test_seed_memo() -> bool:
    first, second, output = [1], [2], io.BytesIO()
    pickler = pickle.Pickler(output, 1)
    _seed_memo(pickler, [first, second])
    pickler.dump(second)
    return output.getvalue() == pickle.BINGET + bytes([1]) + pickle.STOP


def _has_instruction(code: CodeType, name: str) -> bool:
    """Whether code has an instruction, told far faster than by `dis`: every other byte of it is an opcode."""
    from opcode import opmap

    return opmap[name] in code.co_code[::2]


def _test_has_instruction() -> bool:
    sources = ("global a; print(1); a = 1", "print(1); a = 1")
    return [_has_instruction(compile(source, "", "exec"), "STORE_GLOBAL") for source in sources] == [True, False]


def _in_memo(pickler: pickle.Pickler, objects: list[object]) -> list[int]:
    """The ids of those objects that a pickler has seen.

    Reading a large memo from Python takes longer than pickling did. Copying it to another pickler is done in C, and
    adds a reference to exactly the objects that it holds.
    """
    twin = pickle.Pickler(io.BytesIO())
    before = list(map(sys.getrefcount, objects))
    twin.memo = pickler.memo
    after = list(map(sys.getrefcount, objects))
    return [id(obj) for obj, old, new in zip(objects, before, after, strict=True) if old != new]


def _test_in_memo() -> bool:
    seen, unseen = [1], [2]
    pickler = pickle.Pickler(io.BytesIO())
    pickler.dump([seen])
    return _in_memo(pickler, [unseen, seen]) == [id(seen)]


cache_entries = Trick("copy an lru_cache", _cache_entries, _test_cache_entries)
newline_setting = Trick("copy an open text file", _newline_setting, _test_newline_setting)
times_held = Trick("copy an RLock", _times_held, _test_times_held)
mapping_behind = Trick("copy a view of a dictionary", _mapping_behind, _test_mapping_behind)
proxy_target = Trick("copy a weak proxy", _proxy_target, _test_proxy_target)
count_arguments = Trick("copy an itertools.count", _count_arguments, _test_count_arguments)
holders_of = Trick("share the mmap of a block of shared memory", _holders_of, _test_holders_of)
seed_memo = Trick("freeze the notebook", _seed_memo, _test_seed_memo)
has_instruction = Trick("read a module's bytecode quickly", _has_instruction, _test_has_instruction)
in_memo = Trick("search a large global for aliases quickly", _in_memo, _test_in_memo)


def _lazy_import_parts(proxy: object) -> tuple[str, bool, list[str]]:
    """The module that a lazy import names, whether it has a `from`, and the attributes that are then read.

    A proxy shows the garbage collector either a module's name and the names after `from`, or a proxy and an attribute.
    """
    source, *rest = [part for part in gc.get_referents(proxy) if type(part) in (str, tuple, type(proxy))]
    if type(source) is str:
        return source, any(rest), []
    module, has_from, attributes = _lazy_import_parts(source)
    return module, has_from, [*attributes, *rest]


def _test_lazy_import_parts() -> bool:
    scope: dict[str, object] = {"__name__": "__main__"}
    exec("lazy import _absent.a; lazy import _absent.a as b; lazy from _absent import a, c", scope)
    found = [_lazy_import_parts(scope[name]) for name in ("_absent", "b", "c")]
    return found == [("_absent.a", False, []), ("_absent.a", False, ["a"]), ("_absent", True, ["c"])]


lazy_import_parts = Trick("read a lazy import", _lazy_import_parts, _test_lazy_import_parts)
