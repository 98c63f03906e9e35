"""Read the notebook's bytecode for the library attributes that it mentions and assigns.

No import can be compared with a pristine one, and libraries change their own state, so the code is the only witness.
It tells where to look; the values are read from the live objects.
"""

from __future__ import annotations

import ast
import dis
import pickle
import threading
import warnings
from contextlib import suppress
from types import CodeType, FunctionType

from jupyter_spawnsafe.runtime import codes, internals, namespace, sources
from jupyter_spawnsafe.runtime.state import origins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Chain = tuple[str, ...]

_GLOBAL_LOADS = ("LOAD_NAME", "LOAD_GLOBAL")
_NO_EFFECT = ("EXTENDED_ARG", "NOP", "SWAP", "ROT_TWO", "POP_TOP")
_RUNS_TEXT = {"run_cell_magic", "run_line_magic", "exec"}
_LONGEST_STRING = 100


class Scan:
    def __init__(self) -> None:
        self.chains: set[Chain] = set()  # `a.b.c`. One that starts at a local variable has "." before it.
        self.stores: set[tuple[Chain, str]] = set()
        self.deletions: set[tuple[Chain, str]] = set()
        self.imports: set[tuple[str, str, str]] = set()  # The name bound, the module, and the attribute or "".
        self.modules: set[str] = set()  # That the notebook itself imports.
        self.attributes: set[str] = set()
        self.strings: set[str] = set()
        self.files: set[str] = set()

    def read(self, outer: CodeType) -> None:
        for code in codes.nested(outer):
            self.attributes.update(code.co_names)
            texts = [item for each in code.co_consts for item in (each if type(each) is tuple else [each])]
            self.strings.update(text for text in texts if type(text) is str and len(text) < _LONGEST_STRING)
            if not _RUNS_TEXT.isdisjoint(code.co_names):
                for text in texts:
                    if type(text) is str:
                        self._read_quoted(text)
            self._read_instructions(code)

    def _read_quoted(self, text: str) -> None:
        """The body of a `%%time` or an `exec`, or the arguments of a `%run`."""
        self.read_source(text)
        for word in text.split()[:3]:
            if word.endswith(".py"):
                self.read_file(word)

    def read_source(self, source: str | bytes) -> None:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.read(compile(source, "<scan>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))

    def read_file(self, path: str, *, is_notebook: bool = True) -> None:
        if path in self.files:
            return
        self.files.add(path)
        before = set(self.modules)
        with suppress(OSError), open(path, "rb") as file:
            self.read_source(file.read())
        if not is_notebook:
            self.modules = before

    def _read_instructions(self, code: CodeType) -> None:
        chain: Chain = ()
        module, attribute = "", None
        for step in dis.get_instructions(code):
            name, argument = step.opname, step.argval
            if name in _NO_EFFECT:
                continue
            if name in ("LOAD_ATTR", "LOAD_METHOD") and chain:
                chain = (*chain, argument)
                continue
            if chain:
                self.chains.add(chain)
            if name == "STORE_ATTR":
                self.stores.add((chain, argument))
            elif name == "DELETE_ATTR":
                self.deletions.add((chain, argument))
            elif name == "IMPORT_NAME":
                module, attribute = argument, ""
                self.modules.add(module)
            elif name == "IMPORT_FROM":
                attribute = argument
            elif name.startswith("STORE_") and attribute is not None:
                self.imports.add((argument[0] if type(argument) is tuple else argument, module, attribute))
            if not name.startswith("IMPORT_"):
                attribute = None
            chain = _start_of_chain(name, argument)


def _start_of_chain(name: str, argument: Any) -> Chain:
    if name in _GLOBAL_LOADS:
        return (argument,)
    if "LOAD_FAST" in name or name == "LOAD_DEREF":
        return ("." + (argument[-1] if type(argument) is tuple else argument),)
    return ()


_lock = threading.Lock()
_scan: Scan | None = None
_seen: set[object] = set()
_packed = b""


def notebook(files: dict[str, str]) -> tuple[Scan, bytes]:
    """All that has been found so far, and the same pickled. Each piece of code is read once.

    `files` are those of the user's own modules. One that the notebook imports may patch a library on its behalf.
    """
    global _scan, _packed
    scope = namespace.current()
    running = [frame.f_code for frame in internals.caller_frames() if frame.f_globals is scope]
    pieces: list[str | CodeType] = [*internals.cell_history(scope), *sources.in_memory(), *running]
    if not internals.cell_history(scope):  # Code that was typed at a prompt survives only in its functions.
        pieces += [
            value.__code__
            for value in list(scope.values())
            if type(value) is FunctionType and value.__globals__ is scope
        ]
    with _lock:
        if _scan is None:
            _scan = pickle.loads(origins.inherited_scan) if origins.inherited_scan else Scan()
            if not any(code.co_name == "<module>" for code in running) and type(scope.get("__file__")) is str:
                _scan.read_file(scope["__file__"])  # We are in another thread.
        fresh = [piece for piece in dict.fromkeys(pieces) if piece not in _seen]
        if fresh or not _packed or _unread_files(_scan, files):
            _scan = pickle.loads(pickle.dumps(_scan))  # Another thread may be reading the old one.
            for piece in fresh:
                _seen.add(piece)
                _scan.read(piece) if isinstance(piece, CodeType) else _scan.read_source(piece)
            for file in _unread_files(_scan, files):
                _scan.read_file(file, is_notebook=False)
            _packed = pickle.dumps(_scan)
        return _scan, _packed


def _unread_files(scan: Scan, files: dict[str, str]) -> list[str]:
    return [files[name] for name in sorted(scan.modules & files.keys()) if files[name] not in scan.files]
