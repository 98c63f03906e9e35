"""`torch.save` of a lambda or a local class: say whose it is, or with `saves` write it by value."""

from __future__ import annotations

import copyreg
import io
import pickle
import sys
import warnings
from importlib import import_module
from types import FunctionType, SimpleNamespace

from jupyter_spawnsafe.runtime import internals, namespace, options, paths
from jupyter_spawnsafe.runtime.errors import SavedByValueWarning, SaveError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MOST_NAMED = 5


def _has_no_name(obj: Any) -> bool:
    if type(obj) is not FunctionType and not (namespace.is_class(obj) and obj.__module__ != "builtins"):
        return False
    return type(obj) not in copyreg.dispatch_table and namespace.find(obj.__module__, obj.__qualname__) is not obj


def by_value(pickler: Any, obj: Any) -> Any:
    """A `reducer_override`. It changes no byte until it meets something that stock pickle refuses.

    It uses cloudpickle's format, so that loading the file does not need this package.
    """
    helper = vars(pickler).get("_cloudpickler")
    if helper is None and not _has_no_name(obj):
        return NotImplemented
    if helper is None:
        helper = vars(pickler)["_cloudpickler"] = import_module("cloudpickle").Pickler(io.BytesIO())
        version = ".".join(map(str, sys.version_info[:2]))
        text = f"this file holds {_describe(obj)} by value, so only Python {version} with cloudpickle can load it"
        warnings.warn(text, SavedByValueWarning, stacklevel=1)
    if type(obj) is FunctionType or namespace.is_class(obj):
        return helper.reducer_override(obj) if _has_no_name(obj) or _is_builtin_type(obj) else NotImplemented
    reducer = None if isinstance(obj, io.IOBase) else helper.dispatch_table.get(type(obj))
    return reducer(obj) if reducer else NotImplemented


def _is_builtin_type(obj: Any) -> bool:
    return bool(obj.__module__ == "builtins")


class _Pickler(pickle.Pickler):
    reducer_override = by_value


def dump(obj: object, file: Any, protocol: int | None = None, **keywords: Any) -> None:
    """`pickle.dump`, with `saves`."""
    _Pickler(file, protocol, **keywords).dump(obj)


def torch_save(stock: Callable[..., Any], obj: object, file: Any, module: Any, *rest: Any, **keywords: Any) -> Any:
    if module is not pickle:
        return stock(obj, file, module, *rest, **keywords)
    if options.saves:
        module = SimpleNamespace(Pickler=_Pickler, dump=pickle.dump, __name__="pickle")
    try:
        return stock(obj, file, module, *rest, **keywords)
    except (pickle.PicklingError, AttributeError) as error:
        if options.saves or not (lines := _culprits(obj)):
            raise
        raise SaveError(
            f"torch.save cannot pickle {'; '.join(lines)}.\n"
            "Save model.state_dict() instead: it holds only tensors, and loads anywhere. To save the whole object, "
            "run `%spawnsafe on --saves` or `jupyter_spawnsafe.enable(saves=True)`; "
            "such a file is tied to this version of Python."
        ) from error


class _Finder(pickle.Pickler):
    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=len), 2)
        self.found: dict[int, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        if _has_no_name(obj):
            self.found[id(obj)] = obj
        elif not internals.is_torch_memory(obj):
            return NotImplemented
        return int, ()


def _reduce(obj: Any) -> Any:
    if type(obj) is FunctionType or namespace.is_class(obj) or internals.is_torch_memory(obj):
        return None
    return obj.__reduce_ex__(2)


def _culprits(obj: object) -> list[str]:
    finder = _Finder()
    try:
        finder.dump(obj)
    except Exception:  # Such as an instance of a local class, whose stand-in is no class.
        if not finder.found:
            return []
    found = paths.find([(paths.name_of(obj, "obj"), obj)], finder.found, _reduce, definitions=True)
    return [f"{path}, {_describe(finder.found[identity])}" for identity, path in list(found.items())[:_MOST_NAMED]]


def _describe(definition: Any) -> str:
    module = getattr(definition, "__globals__", {}).get("__name__") or str(definition.__module__)
    kind = "class" if namespace.is_class(definition) else "function"
    what = "a lambda" if definition.__name__ == "<lambda>" else f"the {kind} {definition.__qualname__}"
    if module == "__main__":
        return f"{what} of the notebook"
    package = module.partition(".")[0]
    return f"{what} that belongs to the package {package}" + (f" (in {module})" if module != package else "")
