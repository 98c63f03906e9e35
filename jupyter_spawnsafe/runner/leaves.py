"""Turn a value into plain data, a leaf for each path into it, which another process can compare without its code.

A library's values are recognised only if the library is loaded already.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
import sys
import types
from collections import UserDict, deque
from pathlib import Path
from typing import Any, Literal, NamedTuple

_MOST_LEAVES = 300_000
_MOST_DEPTH = 60
_LONG_LIST = 100
_SCALARS = frozenset({int, float, bool, str, type(None)})
_HIDES_ITS_STATE = re.compile(r"<.* at 0x[0-9a-fA-F]+.*>", re.S)
# Their objects describe a process or a figure, and are no results.
_MACHINERY = frozenset({"multiprocessing", "multiprocess", "concurrent", "threading", "asyncio", "matplotlib"})
_SEQUENCES: tuple[type[Any], ...] = (list, tuple, deque, type({}.keys()), type({}.values()), type({}.items()))


class Leaf(NamedTuple):
    kind: Literal["number", "text", "form", "array", "list", "bytes", "opaque"]
    """A `form` is a type or a length. Nothing is known of what is `opaque`."""
    content: Any
    """For an array, a list and bytes, its name in the store."""
    dtype: str = ""


Leaves = dict[str, Leaf]


class RawArray(NamedTuple):
    """An array that was read from a file."""

    dtype: str
    """As NumPy spells it, or `bfloat16`."""
    shape: tuple[int, ...]
    data: bytes


class Store:
    """A folder of files, each named by the digest of its content."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()
        if not (self.folder / name).exists():
            (self.folder / name).write_bytes(data)
        return name

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()


def flatten(value: object, store: Store) -> Leaves:
    flattener = _Flattener(store)
    flattener.add("", value)
    return flattener.leaves


def _is(value: object, module: str, *names: str) -> bool:
    classes = [vars(sys.modules[module]).get(name) for name in names] if sys.modules.get(module) else []
    return any(isinstance(cls, type) and isinstance(value, cls) for cls in classes)


class _Flattener:
    def __init__(self, store: Store) -> None:
        self.leaves: Leaves = {}
        self._store = store
        self._open: list[int] = []

    def add(self, path: str, value: Any) -> None:
        if id(value) in self._open:
            self.leaves[path] = Leaf("form", "a cycle")
        elif len(self.leaves) > _MOST_LEAVES or len(self._open) > _MOST_DEPTH:
            self.leaves["..."] = Leaf("opaque", "the rest")
        else:
            self._open.append(id(value))
            try:
                self._add(path, value)
            except Exception:  # Its own code failed, which must not end the run.
                self.leaves[path] = Leaf("opaque", type(value).__name__)
            finally:
                self._open.pop()

    def _add(self, path: str, value: Any) -> None:
        if value is None or isinstance(value, bool):
            self.leaves[path] = Leaf("form" if value is None else "text", repr(value))
        elif isinstance(value, int):
            # JSON cannot hold an integer of thousands of digits.
            self.leaves[path] = Leaf("number", int(value) if value.bit_length() < 1000 else hex(value))
        elif isinstance(value, float):
            self.leaves[path] = Leaf("number", float(value))
        elif isinstance(value, str):
            self.leaves[path] = Leaf("text", value)
        elif isinstance(value, (bytes, bytearray)):
            self.leaves[path] = Leaf("bytes", hashlib.sha256(value).hexdigest())
        elif isinstance(value, RawArray):
            self.leaves[f"{path}.shape"] = Leaf("form", f"{value.dtype} {tuple(value.shape)}")
            self.leaves[path] = Leaf("array", self._store.add(value.data), value.dtype)
        elif not (self._add_library_value(path, value) or self._add_container(path, value)):
            self._add_text(path, value)

    def _add_container(self, path: str, value: Any) -> bool:
        if isinstance(value, (dict, UserDict, types.MappingProxyType)):
            parts = {f"[{_key_text(key)}]": item for key, item in value.items()}
            if len(parts) < len(value):  # Some keys read alike.
                parts = {f"[{index}]": item for index, item in enumerate(value.items())}
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            parts = {f".{name}": item for name, item in zip(value._fields, value, strict=True)}
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            parts = {f".{field.name}": getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
        elif isinstance(value, types.SimpleNamespace):
            parts = {f".{name}": item for name, item in vars(value).items()}
        elif isinstance(value, (set, frozenset)):
            self._add_items(path, sorted(value, key=_key_text))
            return True
        elif isinstance(value, _SEQUENCES):
            self._add_items(path, list(value))
            return True
        else:
            return False
        if not parts:
            self.leaves[path] = Leaf("text", "{}")
        for step, part in parts.items():
            self.add(path + step, part)
        return True

    def _add_items(self, path: str, items: list[Any]) -> None:
        if not items:
            self.leaves[path] = Leaf("text", "[]")
        elif len(items) > _LONG_LIST and set(map(type, items)) <= _SCALARS:
            self.leaves[path] = Leaf("list", self._store.add(json.dumps(items).encode()))
        else:
            for index, item in enumerate(items):
                self.add(f"{path}[{index}]", item)

    def _add_library_value(self, path: str, value: Any) -> bool:
        if _is(value, "numpy", "number", "bool_"):
            item = value.item()
            self.add(path, item if type(item) in _SCALARS else repr(item))
        elif _is(value, "numpy", "ndarray"):
            self._add_array(path, value)
        elif _is(value, "torch", "Tensor"):
            self._add_tensor(path, value)
        elif _is(value, "torch.nn", "Module"):
            self._add_text(path, value)
            self.add(f"{path}.state_dict()", value.state_dict())
        elif _is(value, "pandas", "DataFrame"):
            self.add(f"{path}.columns", value.columns)
            self.add(f"{path}.index", value.index)
            for position, name in enumerate(value.columns):
                step = _key_text(name) if value.columns.is_unique else position
                self.add(f"{path}[{step}]", value.iloc[:, position].to_numpy())
        elif _is(value, "pandas", "Series"):
            self.add(f"{path}.index", value.index)
            self.add(path, value.to_numpy())
        elif _is(value, "pandas", "Index"):
            self.add(path, value.to_numpy())
        elif _is(value, "PIL.Image", "Image"):
            self.add(path, {"mode": value.mode, "size": value.size, "pixels": value.tobytes()})
        elif _is(value, "scipy.sparse", "spmatrix", "sparray"):
            entries = value.tocsr().sorted_indices().tocoo()
            self.add(path, {"shape": value.shape, "row": entries.row, "col": entries.col, "data": entries.data})
        else:
            return False
        return True

    def _add_array(self, path: str, array: Any) -> None:
        if array.dtype.names:
            self.add(path, {name: array[name] for name in array.dtype.names})
        elif array.dtype.kind in "biufcmM" and not hasattr(array, "mask"):
            self.add(path, RawArray(array.dtype.str, array.shape, array.tobytes()))
        else:
            self.add(path, array.tolist())

    def _add_tensor(self, path: str, tensor: Any) -> None:
        tensor = tensor.detach().cpu().to_dense()
        try:
            array = tensor.numpy()
        except TypeError:  # NumPy lacks its type.
            array = tensor.float().numpy()
        except RuntimeError:  # NumPy is not installed.
            array = tensor.tolist()
        self.add(path, array)

    def _add_text(self, path: str, value: object) -> None:
        text = repr(value)
        is_machinery = str(type(value).__module__).partition(".")[0] in _MACHINERY
        if is_machinery or _HIDES_ITS_STATE.fullmatch(text):
            self.leaves[path] = Leaf("opaque", type(value).__name__)
        else:
            self.leaves[path] = Leaf("text", text)


def _key_text(key: object) -> str:
    if isinstance(key, frozenset):
        return str(sorted(map(_key_text, key)))
    if _is(key, "numpy", "generic"):
        key = key.item()  # type: ignore[attr-defined]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(key))
