"""What a library's function may touch, as far as its bytecode and that of its nearest helpers shows."""

from __future__ import annotations

import dis
import re
import sys
from collections import deque
from functools import lru_cache
from types import FunctionType

from jupyter_spawnsafe.objects.contents import instance_dict, is_class, is_module, is_native
from jupyter_spawnsafe.runtime.library_state import call_settings
from jupyter_spawnsafe.runtime.library_state.description import class_token, is_cache
from jupyter_spawnsafe.runtime.process import code_objects, cpython_layout
from jupyter_spawnsafe.runtime.process.user_modules import file_of, scope_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

_DEEPEST = 2
_MUTATORS = {"append", "add", "update", "insert", "extend", "setdefault", "pop", "remove", "clear"}
_VERBS = (
    "set|enable|disable|register|unregister|install|uninstall|configure|config|use|init|initialize|setup|activate"
    "|deactivate|patch|seed|srand|allow|limits"
)
_SETTING = re.compile(rf"(^|_)({_VERBS})($|_)|^set(?!attr|default$|item|state|diff|xor)")
_NO_SETTING = ("from_", "is_", "has_", "to_")  # `from_config`, `is_enable`


def looks_like_a_setting(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    return _SETTING.search(words) is not None and not words.startswith(_NO_SETTING)


def function_behind(value: Any) -> FunctionType | None:
    """The Python function that calling this runs, behind methods and decorators."""
    for _ in range(10):
        if type(value).__name__ in ("method", "classmethod", "staticmethod"):
            value = value.__func__
        elif "__wrapped__" in (instance_dict(value) or {}):
            value = value.__wrapped__
        else:
            break
    return value if type(value) is FunctionType else None


def is_native_callable(value: Any) -> bool:
    if not callable(value) or is_class(value) or function_behind(value) is not None:
        return False
    return any(is_native(cls) and "__call__" in vars(cls) for cls in type(value).__mro__)


class Reach:
    def __init__(self, function: FunctionType | None) -> None:
        self.places: dict[str, set[str]] = {}
        """By module, the globals that the code names."""
        self.words: set[str] = set()
        """Every name in the code."""
        self.natives: set[str] = set()
        """The functions of C that it names: all of its own package, and the setters of others."""
        self.writes = False
        """Whether it, or a helper in its module, assigns a global or changes a global container."""
        self.sets_attributes = False
        if function is None:
            return
        self._package = str(function.__globals__.get("__name__")).partition(".")[0]
        level, seen = [function], {function}
        for depth in range(_DEEPEST + 1):
            helpers = []
            for each in level:
                is_near = depth == 0 or (depth == 1 and each.__globals__ is function.__globals__)
                helpers += self._read(each, is_near=is_near)
            level = [helper for helper in dict.fromkeys(helpers) if helper not in seen]
            seen.update(level)

    def _read(self, function: FunctionType, *, is_near: bool) -> list[FunctionType]:
        """Note what a function names, and return the functions of its package among that."""
        codes = list(code_objects.nested(function.__code__))
        names = {name for code in codes for name in code.co_names}
        self.words |= names
        if is_near:
            self.writes = self.writes or any(_writes(code, function.__globals__) for code in codes)
            self.sets_attributes |= "setattr" in names or any(_has(code, "STORE_ATTR") for code in codes)
        helpers = []
        for module, name, value in _named(function, names):
            self.places.setdefault(module, set()).add(name)
            is_ours = module.partition(".")[0].lstrip("_") == self._package.lstrip("_")
            helper = function_behind(value)
            if helper is not None and is_ours:
                helpers.append(helper)
            elif is_ours and self._is_our_native(module, value):
                self.natives.add(name)
            elif is_ours and is_a_c_library(value):
                self.natives |= names
            elif _is_a_foreign_setter(module, name, value):
                self.natives.add(name)
        return helpers

    def _is_our_native(self, module: str, value: Any) -> bool:
        if not is_native_callable(value):
            return False
        has_no_source = not str(file_of(sys.modules.get(module))).endswith((".py", ".pyc"))
        home = str(getattr(value, "__module__", "")).partition(".")[0].lstrip("_")
        return has_no_source or home == self._package.lstrip("_") or is_a_c_library(value)


def _is_a_foreign_setter(module: str, name: str, value: object) -> bool:
    """A package's compiled half may be a package of its own, under another name."""
    if module.partition(".")[0] in sys.stdlib_module_names or call_settings.is_carried(module, name):
        return False
    return looks_like_a_setting(name) and is_native_callable(value)


def is_a_c_library(value: object) -> bool:
    if is_class(value) or is_module(value):
        return False
    return any(class_token(cls)[0] in ("ctypes", "_ctypes", "_cffi_backend") for cls in type(value).__mro__)


def _named(function: FunctionType, names: set[str]) -> Iterator[tuple[str, str, Any]]:
    """The module, the name and the value of each global that code with these names may mean."""
    scopes = [function.__globals__]
    package = str(function.__globals__.get("__package__"))
    if _has(function.__code__, "IMPORT_NAME"):
        imported = [each for name in sorted(names) for each in (name, f"{package}.{name}")]
        scopes += [scope_of(sys.modules[name]) for name in imported if name in sys.modules]
    seen = set(map(id, scopes))
    for scope in scopes:
        for name in sorted(names & scope.keys()):
            value = scope.get(name)
            if not is_module(value):
                yield str(scope.get("__name__")), name, value
            elif id(scope_of(value)) not in seen:
                seen.add(id(scope_of(value)))
                scopes.append(scope_of(value))
    # A global that it assigns may not exist yet.
    if _has(function.__code__, "STORE_GLOBAL"):
        yield from ((str(function.__globals__.get("__name__")), name, None) for name in names - scopes[0].keys())


def _has(code: CodeType, instruction: str) -> bool:
    if cpython_layout.has_instruction.works():
        return bool(cpython_layout.has_instruction(code, instruction))
    return any(step.opname == instruction for step in dis.get_instructions(code))


def _writes(code: CodeType, scope: dict[str, Any]) -> bool:
    if _has(code, "STORE_GLOBAL"):
        return True
    containers = {name for name in code.co_names if issubclass(type(scope.get(name)), (dict, list, set, deque))}
    containers = {name for name in containers if not is_cache(name)}
    if not containers:
        return False
    steps = list(dis.get_instructions(code))
    for index, step in enumerate(steps[:-2]):
        if step.opname == "LOAD_GLOBAL" and step.argval in containers:
            following, after = steps[index + 1 : index + 3]
            if after.opname == "STORE_SUBSCR" or (type(following.argval) is str and following.argval in _MUTATORS):
                return True
    return False


reach_of = lru_cache(maxsize=4096)(Reach)


def _functions_of(scope: dict[str, Any]) -> list[FunctionType]:
    """The functions and methods that a module defines."""
    values = list(scope.values())
    values += [member for value in values if is_class(value) for member in list(vars(value).values())]
    values = [value.__func__ if type(value) in (classmethod, staticmethod) else value for value in values]
    return [value for value in values if type(value) is FunctionType and value.__globals__ is scope]


def users_of(module: str, name: str) -> list[FunctionType]:
    """A module's functions and methods that name one of its globals."""
    return [each for each in _functions_of(scope_of(sys.modules.get(module))) if name in each.__code__.co_names]


def assigners(module: str) -> dict[str, list[FunctionType]]:
    """For each global that a module's functions assign, those functions."""
    return _assigners(module, id(scope_of(sys.modules.get(module)).get("__spec__")))  # A reload gives it a new spec.


@lru_cache(maxsize=4096)
def _assigners(module: str, version: int) -> dict[str, list[FunctionType]]:
    found: dict[str, list[FunctionType]] = {}
    for function in _functions_of(scope_of(sys.modules.get(module))):
        codes = [code for code in code_objects.nested(function.__code__) if _has(code, "STORE_GLOBAL")]
        steps = (step for code in codes for step in dis.get_instructions(code))
        for name in {step.argval for step in steps if step.opname == "STORE_GLOBAL"}:
            found.setdefault(name, []).append(function)
    return found
