"""Keep the identity of NaNs and infinities, on which `x is math.nan` relies, and so does a NaN in a set or a list.

Pickle shows a float only to `persistent_id`, which slows it several times. So that is used only for a value whose
ordinary pickle has turned out to hold such a float.
"""

from __future__ import annotations

import math
import sys
from importlib import import_module

from jupyter_spawnsafe.objects.contents import is_module
from jupyter_spawnsafe.runtime.pickling.base import Call
from jupyter_spawnsafe.runtime.process import main_namespace, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PICKLED = rb"G[\x7f\xff][\xf0\xf8]\0{6}"
_received: dict[int, float] = {}


def are_in(pickled: memoryview) -> bool:
    import re

    return re.search(_PICKLED, pickled) is not None


class Identities:
    """The floats of one snapshot whose identity can be seen: those with a name, and NaNs that occur twice."""

    def __init__(self) -> None:
        self._calls: dict[int, tuple[Any, ...]] = {}
        self._met: dict[int, float] = {}
        self._kept: list[float] = []
        scope = list(main_namespace.current().values())
        for value in filter(_is_special, scope):
            self._add_nameless(value)
        modules = [value for value in scope if is_module(value)]
        modules += [sys.modules[name] for name in tables.modules_of_constants if name in sys.modules]
        for module in modules:
            self._add_constants(vars(module))

    def _add_constants(self, scope: dict[str, Any]) -> None:
        from jupyter_spawnsafe.runtime.process.user_modules import is_installed

        for name, value in list(scope.items()):
            if _is_special(value) and is_installed(scope["__name__"]):
                self._calls[id(value)] = (_constant, scope["__name__"], name, value.hex())
                self._kept.append(value)

    def _add_nameless(self, value: float) -> None:
        self._calls[id(value)] = (_nameless, id(value), math.copysign(1, value), abs(value).hex())
        self._kept.append(value)

    def __len__(self) -> int:
        return len(self._calls)

    def forget_nameless(self) -> None:
        """Before the same value is pickled again, in which each NaN would seem to occur a second time."""
        self._met.clear()

    def persistent_ids(self) -> Callable[[Any], Call | None]:
        """A `persistent_id` for one pickler. Its calls are its own, so that they join no entries into a group."""
        own: dict[int, Call] = {}

        def persistent_id(obj: Any) -> Call | None:
            if type(obj) is not float or math.isfinite(obj):
                return None
            key = id(obj)
            if key not in self._calls:
                if key not in self._met or math.isinf(obj):
                    self._met[key] = obj
                    return None
                self._add_nameless(obj)
            if key not in own:
                own[key] = Call(*self._calls[key])
            return own[key]

        return persistent_id


def _is_special(value: Any) -> bool:
    return type(value) is float and not math.isfinite(value)


def _constant(module: str, name: str, text: str) -> float:
    found = getattr(import_module(module), name, None)
    return found if type(found) is float and found.hex() == text else float.fromhex(text)


def _nameless(address: int, sign: float, text: str) -> float:
    return _received.setdefault(address, math.copysign(float.fromhex(text), sign))
