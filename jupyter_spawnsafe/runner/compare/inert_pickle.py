"""Read a pickle as a description of calls, without making any. `pickletools` only splits it into instructions."""

from __future__ import annotations

import io
import pickletools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jupyter_spawnsafe.runner.leaves import RawArray

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_LITERAL_ENDINGS = ("INT", "INT1", "INT2", "LONG", "LONG1", "LONG4", "FLOAT", "STRING", "UNICODE", "UNICODE8")
_BYTES = ("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8")
_STORAGE_TYPES = {
    "Double": "<f8",
    "Float": "<f4",
    "Half": "<f2",
    "BFloat16": "bfloat16",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "|i1",
    "Byte": "|u1",
    "Bool": "|b1",
    "ComplexFloat": "<c8",
    "ComplexDouble": "<c16",
}


@dataclass(eq=False)
class Call:
    """An object that loading would have made."""

    function: Any
    arguments: Any
    state: Any = None
    items: list[Any] = field(default_factory=list)
    entries: dict[Any, Any] = field(default_factory=dict)


@dataclass(eq=False)
class _Set:
    items: list[Any]


def describe_pickle(data: bytes, storage: Callable[[str], bytes] | None = None) -> Any:
    """Plain data, arrays and `Call`s. `storage` reads the data of a torch checkpoint's tensors by its key.

    Raises ValueError, LookupError, TypeError or AttributeError for what is not one whole pickle that it can follow.
    """
    stream = io.BytesIO(data)
    machine = _Machine()
    for opcode, argument, _ in pickletools.genops(stream):
        machine.step(opcode.name, argument)
    if stream.read(1):
        raise ValueError("more follows the pickle")
    return _Simplifier(storage).simplify(machine.stack.pop())


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, name: str, argument: Any) -> None:
        stack = self.stack
        match name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = stack[-1]
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._since_mark()
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._last(1) if name == "APPEND" else self._since_mark()
                (stack[-1] if isinstance(stack[-1], list) else stack[-1].items).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._last(2) if name == "SETITEM" else self._since_mark()
                entries = stack[-1] if isinstance(stack[-1], dict) else stack[-1].entries
                entries.update(zip(items[::2], items[1::2], strict=True))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case _:
                stack.append(self._made_by(name, argument))

    def _made_by(self, name: str, argument: Any) -> Any:
        match name:
            case "GET" | "BINGET" | "LONG_BINGET":
                return self._memo[argument]
            case "EMPTY_LIST":
                return []
            case "EMPTY_DICT":
                return {}
            case "EMPTY_SET":
                return _Set([])
            case "FROZENSET":
                return _Set(self._since_mark())
            case "TUPLE":
                return tuple(self._since_mark())
            case "GLOBAL":
                return argument.replace(" ", ".")
            case "STACK_GLOBAL":
                return ".".join(self._last(2))
            case "REDUCE" | "NEWOBJ":
                return Call(*self._last(2))
            case "NEWOBJ_EX":
                function, *arguments = self._last(3)
                return Call(function, arguments)
            case "BINPERSID":
                return Call("persistent", self.stack.pop())
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if name in _TUPLE_SIZES:
            return tuple(self._last(_TUPLE_SIZES[name]))
        if name in _BYTES or name.endswith(_LITERAL_ENDINGS):
            return argument
        raise ValueError(f"the instruction {name} is not followed")

    def _last(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _since_mark(self) -> list[Any]:
        return self._last(len(self.stack) - self._marks.pop())


class _Simplifier:
    """Puts arrays, numbers, sets and mappings in place of the calls that are known to make them."""

    def __init__(self, storage: Callable[[str], bytes] | None) -> None:
        self._storage = storage
        self._done: dict[int, Any] = {}

    def simplify(self, value: Any) -> Any:
        if not isinstance(value, (list, tuple, dict, Call, _Set)):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = "a cycle"
            self._done[id(value)] = self._simplified(value)
        return self._done[id(value)]

    def _simplified(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self.simplify(item) for item in value]
        if isinstance(value, _Set):
            return sorted(map(self.simplify, value.items), key=repr)
        if isinstance(value, dict):
            if all(isinstance(key, (str, int, float)) for key in value):
                return {key: self.simplify(item) for key, item in value.items()}
            return [[self.simplify(key), self.simplify(item)] for key, item in value.items()]
        package, name = str(value.function).partition(".")[0], str(value.function).rpartition(".")[2]
        known = self._known_call(package, name, value)
        if known is not None:
            return known
        parts = {name: self.simplify(part) for name, part in vars(value).items() if part}
        return parts.get("entries", {}) if name == "OrderedDict" else parts

    def _known_call(self, package: str, name: str, call: Call) -> Any:
        match package, name, call.arguments:
            case "_codecs", "encode", (str(text), "latin1"):
                return text.encode("latin1")
            case "builtins" | "__builtin__", "set" | "frozenset", (list(items),):
                return sorted(map(self.simplify, items), key=repr)
            case "numpy", "_reconstruct", _ if len(call.state or ()) == 5:
                _, shape, dtype, is_fortran, data = call.state
                return self._array(data, dtype, shape, is_fortran)
            case "numpy", "_frombuffer", (data, dtype, shape, order):
                return self._array(data, dtype, shape, order == "F")
            case "numpy", "scalar", (dtype, data):
                return self._array(data, dtype, (), False)
            case "torch", "_rebuild_tensor_v2", (Call("persistent", storage), offset, shape, strides, *_):
                return self._tensor(storage, offset, shape, strides)
            case "torch", "_rebuild_parameter", (tensor, *_):
                return self.simplify(tensor)
            case "persistent", _, ("storage", kind, key, *_) if self._storage:
                return [kind, self._storage(key)]
        return None

    def _array(self, data: Any, dtype: Call, shape: tuple[int, ...], is_fortran: bool) -> Any:
        data = self.simplify(data)
        code = dtype.state[1] + dtype.arguments[0]
        if not isinstance(data, (bytes, bytearray)) or code[1] not in "biufc":
            return None
        return RawArray(code, shape[::-1] if is_fortran else shape, bytes(data))

    def _tensor(self, storage: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> RawArray | None:
        """Only the tensor's own items: whether it is a view of something larger is no difference."""
        _, kind, key, *_ = storage
        dtype = _STORAGE_TYPES.get(kind.removeprefix("torch.").removesuffix("Storage"))
        if dtype is None or self._storage is None:
            return None
        import numpy

        size = 2 if dtype == "bfloat16" else int(dtype[2:])
        steps = [stride * size for stride in strides]
        return RawArray(
            dtype, shape, numpy.ndarray(shape, f"V{size}", self._storage(key), offset * size, steps).tobytes()
        )
