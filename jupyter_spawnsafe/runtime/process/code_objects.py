"""Code objects as bytes, with the globals that they name and the source that they came from."""

from __future__ import annotations

import marshal
from functools import lru_cache
from types import CodeType

from jupyter_spawnsafe.runtime.process import cell_sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

EVERY_NAME = "*"
"""Among a function's global names, this says that it can reach globals that it does not name."""

_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_GLOBAL"}
_READS_OF_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"}
_LISTERS = ("list", "tuple", "enumerate", "zip", "iter", "join")
_LONGEST_NAME = 60
_DYNAMIC_GLOBALS = {"globals", "eval", "exec"}
_DYNAMIC_ATTRIBUTES = {"__globals__", "f_globals", "__main__"}
# Methods of data frames that read "@name" from their caller's globals. No adapter can add these, since the function
# may be the first to import the library.
_READ_AT_NAMES = {"query", "eval"}
_CACHE_SIZE = 32_768


class PackedCode:
    def __init__(self, code: CodeType) -> None:
        self.code = code  # Keeps its id from being reused while this is cached.
        self.attributes = frozenset(name for inner in nested(code) for name in inner.co_names)
        """Every name that the code uses, as an attribute or otherwise."""
        read, words, listed = _names_read(code)
        self.names = _global_names(code, read, self.attributes)
        """The globals that it may read."""
        self.listed = listed
        """The globals whose items it puts in a row, as `list` does."""
        self.words = words
        """The attributes that it may read from a module: those that it spells out, in code or in a short string."""
        filename, source = cell_sources.describe(code.co_filename)
        self.data = marshal.dumps((_renamed(code, filename), self.names, source))


_cache: dict[int, PackedCode] = {}  # By id, because code objects from different cells can be equal.


def pack(code: CodeType) -> PackedCode:
    packed = _cache.get(id(code))
    if packed is None:
        if len(_cache) > _CACHE_SIZE:
            _cache.clear()
        packed = _cache[id(code)] = PackedCode(code)
    return packed


@lru_cache(_CACHE_SIZE)
def unpack(data: bytes) -> tuple[CodeType, frozenset[str]]:
    """The code in `PackedCode.data`, and the globals that it may read."""
    code, names, source = marshal.loads(data)
    if source is not None:
        cell_sources.remember(code.co_filename, source)
    return code, names


def nested(code: CodeType) -> Iterator[CodeType]:
    """This code and all that is defined inside it."""
    stack = [code]
    while stack:
        code = stack.pop()
        yield code
        stack += [constant for constant in code.co_consts if type(constant) is CodeType]


def _texts(code: CodeType) -> list[str]:
    return [constant for inner in nested(code) for constant in inner.co_consts if type(constant) is str]


def _names_read(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """The names that code reads as globals, those that it may read as attributes, and the globals that it lists."""
    import dis

    names: set[str] = set()
    words: set[str] = set()
    listed: set[str] = set()
    for inner in nested(code):
        last_read = ""
        for step in dis.get_instructions(inner):
            if step.opname in _READS:
                names.add(step.argval)
                if last_read in _LISTERS:
                    listed.add(step.argval)
            elif step.opname in _READS_OF_ATTRIBUTES:
                words.add(step.argval)
            last_read = step.argval if step.opname in _READS or step.opname in _READS_OF_ATTRIBUTES else ""
    for text in _texts(code):
        if len(text) < _LONGEST_NAME:
            words.update(identifiers(text))
    return names, words, listed


def _global_names(code: CodeType, names: set[str], attributes: frozenset[str]) -> frozenset[str]:
    texts = _texts(code)
    if attributes & _READ_AT_NAMES:
        for text in texts:
            for after_sign in text.split("@")[1:]:
                names.update(identifiers(after_sign)[:1])
    finds_own_module = "modules" in attributes and ("__name__" in names or "__main__" in texts)
    if names & _DYNAMIC_GLOBALS or attributes & _DYNAMIC_ATTRIBUTES or finds_own_module:
        names.add(EVERY_NAME)
    return frozenset(names)


def identifiers(text: str) -> list[str]:
    """The words of a text that could be names."""
    return "".join(letter if letter.isalnum() or letter == "_" else " " for letter in text).split()


def _renamed(code: CodeType, filename: str) -> CodeType:
    if code.co_filename == filename:
        return code
    constants = tuple(_renamed(item, filename) if type(item) is CodeType else item for item in code.co_consts)
    return code.replace(co_filename=filename, co_consts=constants)
