"""Read the notebook's bytecode for the attributes of other modules that it mentions and assigns.

Libraries change their own state too, so a value alone does not show who set it. The code tells where to look; the
values are then read from the live objects.
"""

from __future__ import annotations

import ast
import dis
import os
import pickle
import sys
import threading
import warnings
from contextlib import suppress
from types import CodeType, FunctionType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.errors import describe, warn
from jupyter_spawnsafe.runtime.library_state.calls import CallSites
from jupyter_spawnsafe.runtime.process import cell_sources, code_objects, main_namespace, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.results import Chain

LOCAL = "."
"""What stands before the first name of a chain, if that is a local variable."""
OWN_OBJECTS = ((LOCAL + "self",), (LOCAL + "cls",))
_GLOBAL_LOADS = ("LOAD_NAME", "LOAD_GLOBAL")
_NO_EFFECT = ("EXTENDED_ARG", "NOP", "SWAP", "ROT_TWO", "POP_TOP")
_NAMING = frozenset(dis.hasname)
_RUNS_TEXT = {"run_cell_magic", "run_line_magic", "exec"}
_LONGEST_STRING = 100


class Scan:
    """What has been found in the code that was read."""

    def __init__(self) -> None:
        self.chains: set[Chain] = set()
        self.stores: set[tuple[Chain, str]] = set()
        """The owner and the name of each attribute that is assigned. An owner that is no plain chain is ()."""
        self.deletions: set[tuple[Chain, str]] = set()
        self.imports: set[tuple[str, str, str]] = set()
        """The name that an import binds, the module, and the attribute or ""."""
        self.modules: set[str] = set()
        """Those that the code imports."""
        self.attributes: set[str] = set()
        self.strings: set[str] = set()
        self.read_in_functions: set[str] = set()
        """Every name in code that is not at the top level, unless it is only an attribute that is assigned."""
        self.calls = CallSites()
        self.files: set[str] = set()

    def read(self, outer: CodeType) -> None:
        for code in code_objects.nested(outer):
            self.attributes.update(code.co_names)
            texts = _strings_in(code)
            self.strings.update(text for text in texts if len(text) < _LONGEST_STRING)
            if not _RUNS_TEXT.isdisjoint(code.co_names):
                for text in texts:
                    self._read_quoted(text)
            self._read_instructions(code)

    def _read_quoted(self, text: str) -> None:
        """Read a string as the body of a `%%time` or an `exec`, and as the arguments of a `%run`."""
        self.read_source(text)
        for word in text.split()[:3]:
            if word.endswith(".py"):
                self.read_file(word)

    def read_source(
        self, source: str | bytes, name: str = "", module: str = "__main__", *, is_shown: bool = False
    ) -> None:
        """`is_shown` says that this is a cell whose last expression had a value."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(source)
                code = compile(tree, "<scan>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError):  # It is not Python, so it has not run.
            return
        except (RecursionError, MemoryError) as error:
            warn(f"workers may miss what some deeply nested code assigns in other modules ({describe(error)})")
            return
        self.calls.read(tree, module, name, is_shown=is_shown)
        self.read(code)

    def read_file(self, path: str, module: str = "__main__") -> None:
        if path in self.files:
            return
        self.files.add(path)
        loader = getattr(sys.modules.get(module), "__loader__", None)
        with suppress(OSError):  # The word may only have looked like a path.
            if loader is not None and hasattr(loader, "archive"):
                source = loader.get_data(path)
            else:
                with open(path, "rb") as file:
                    source = file.read()
            self.read_source(source, os.path.basename(path), module)

    def _read_instructions(self, code: CodeType) -> None:
        chain: Chain = ()  # What is on top of the stack, if it is a chain.
        module = ""
        imported: str | None = None  # The attribute of `module` that is on top of the stack, or "" for itself.
        is_function = code.co_name != "<module>"
        for step in dis.get_instructions(code):
            name, argument = step.opname, step.argval
            if is_function and step.opcode in _NAMING and name != "STORE_ATTR":
                self.read_in_functions.add(argument)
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
                module, imported = argument, ""
                self.modules.add(module)
            elif name == "IMPORT_FROM":
                imported = argument
            elif name.startswith("STORE_") and imported is not None:
                self.imports.add((_variables(argument)[0], module, imported))
            if not name.startswith("IMPORT_"):
                imported = None
            chain = _start_of_chain(name, argument)


def _strings_in(code: CodeType) -> list[str]:
    constants = list(code.co_consts)
    constants += [item for constant in code.co_consts if type(constant) is tuple for item in constant]
    return [constant for constant in constants if type(constant) is str]


def _variables(argument: Any) -> tuple[str, ...]:
    """The variables of an instruction. Since Python 3.13 one instruction may load or store two."""
    return argument if type(argument) is tuple else (argument,)


def _start_of_chain(name: str, argument: Any) -> Chain:
    if name in _GLOBAL_LOADS:
        return (argument,)
    if "LOAD_FAST" in name or name == "LOAD_DEREF":
        return (LOCAL + _variables(argument)[-1],)
    return ()


class _Reader:
    """Keeps the scan of this process up to date, reading each piece of code once."""

    def __init__(self) -> None:
        self._scan: Scan | None = None
        self._pickled = b""
        self._seen: set[object] = set()
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def scan_notebook(self, files: dict[str, str]) -> tuple[Scan, bytes]:
        """All that has been found so far, and the same pickled.

        `files` are those of the user's own modules. A worker does not run them, so their patches are sent too.
        """
        scope = main_namespace.current()
        running = [frame.f_code for frame in private.caller_frames() if frame.f_globals is scope]
        pieces = _pieces_of_code(scope, running)
        with self._lock:
            scan = self._scan or _first_scan(scope)
            fresh = [piece for piece in pieces if piece not in self._seen]
            if fresh or not self._pickled or _unread_files(scan, files):
                scan = pickle.loads(pickle.dumps(scan))  # Another thread may be using the old one.
                shown = _cells_with_output(scope)
                for piece in fresh:
                    if isinstance(piece, CodeType):
                        scan.read(piece)
                    else:
                        scan.read_source(piece, pieces[piece], is_shown=piece.strip() in shown)
                for module in _unread_files(scan, files):
                    scan.read_file(files[module], module)
                self._scan, self._pickled = scan, pickle.dumps(scan)
                self._seen.update(fresh)
            return scan, self._pickled


def _pieces_of_code(scope: dict[str, Any], running: list[CodeType]) -> dict[str | CodeType, str]:
    """Each piece, with what the user calls it."""
    cells = private.cell_history(scope)
    pieces: list[str | CodeType] = [*cells, *cell_sources.in_memory(), *running]
    if not cells:  # Code that was typed at a prompt survives only in its functions.
        functions = [value for value in list(scope.values()) if type(value) is FunctionType]
        pieces += [function.__code__ for function in functions if function.__globals__ is scope]
    return dict.fromkeys(pieces, "") | {cell: f"cell {number}" for number, cell in enumerate(cells)}


def _cells_with_output(scope: dict[str, Any]) -> set[str]:
    outputs = scope.get("Out")
    numbers = outputs if type(outputs) is dict else ()
    return {cell.strip() for number, cell in enumerate(private.cell_history(scope)) if number in numbers}


def _first_scan(scope: dict[str, Any]) -> Scan:
    scan: Scan = pickle.loads(state.worker.scan) if state.worker.scan else Scan()
    if type(scope.get("__file__")) is str:
        scan.read_file(scope["__file__"])
    return scan


def _unread_files(scan: Scan, files: dict[str, str]) -> list[str]:
    return [module for module, file in files.items() if file not in scan.files]


reader = _Reader()
state.after_fork(reader.renew_lock)
