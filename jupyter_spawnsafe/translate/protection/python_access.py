"""Find what Python code does to files. It reads the text alone, and takes no account of what runs when."""

from __future__ import annotations

import ast
import posixpath
import re
import shlex
import sys
from collections.abc import Container, Iterable, Iterator
from typing import Literal, NamedTuple

from jupyter_spawnsafe.libraries.distributions import may_be_local
from jupyter_spawnsafe.syntax.bindings import Binding
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.tree import child_nodes, dotted, string_value
from jupyter_spawnsafe.translate.colab.locations import UNKNOWN_PART
from jupyter_spawnsafe.translate.file_access import AccessKind, FileAccess
from jupyter_spawnsafe.translate.protection.harmless import is_harmless
from jupyter_spawnsafe.translate.protection.path_text import TEMPORARY, PathSpeller

# For each function: what it does to the path in each of its first parameters, and that parameter's name.
_Parameters = tuple[tuple[AccessKind | None, str], ...]
_DELETES: _Parameters = (("delete", "path"),)
_MOVES: _Parameters = (("delete", "src"), ("overwrite", "dst"))
_COPIES: _Parameters = ((None, "src"), ("overwrite", "dst"))
_FUNCTIONS: dict[str, _Parameters] = {
    **dict.fromkeys(("os.remove", "os.removedirs", "os.rmdir", "os.truncate", "os.unlink", "shutil.rmtree"), _DELETES),
    **dict.fromkeys(("os.rename", "os.renames", "os.replace", "shutil.move"), _MOVES),
    **dict.fromkeys(("shutil.copy", "shutil.copy2", "shutil.copyfile", "shutil.copytree"), _COPIES),
    "distutils.dir_util.copy_tree": _COPIES,
    **dict.fromkeys(("os.makedirs", "os.mkdir"), (("create", "name"),)),
    **dict.fromkeys(("os.listdir", "os.scandir", "os.walk", "glob.glob", "glob.iglob"), (("list", "path"),)),
    **dict.fromkeys(("os.chdir", "site.addsitedir", "sys.path.append", "sys.path.extend"), (("enter", "path"),)),
    "sys.path.insert": ((None, "index"), ("enter", "path")),
}
_OPENS = frozenset({"open", "builtins.open", "io.open", "codecs.open", "gzip.open"})
_SHELL_FUNCTIONS = regex(r"os\.(system|popen)|subprocess\.(run|call|check_\w+|Popen|get\w*output)")
_SHELL_METHODS = frozenset({"system", "system_raw", "system_piped", "getoutput"})
_RUNS_A_STRING = frozenset({"eval", "exec", "__import__"})

# The type of a method's owner is not known, so these go by their names: those of `Path`, and of its imitations.
_METHODS: dict[str, AccessKind] = {
    **dict.fromkeys(("unlink", "rmdir", "rmtree", "rm"), "delete"),
    **dict.fromkeys(("write_text", "write_bytes"), "overwrite"),
    **dict.fromkeys(("mkdir", "touch"), "create"),
    **dict.fromkeys(("iterdir", "glob", "rglob", "walk", "ls"), "list"),
}
_MOVING_METHODS = frozenset({"rename", "replace", "move", "move_into"})
_SAVES = regex(
    r"save\w*|im(save|write)|write_\w+|export|dump|to_?(csv|json|parquet|pickle|excel|feather|hdf|netcdf|file\w*)"
)
_PATH_KEYWORD = regex(r"f|fp|fname|(\w+_)?(path|file|filename|dir|directory)(_\w+)?")
# What a package that `from PACKAGE import *` names may pass on.
_STARRED = {"Path": "pathlib.Path", "os": "os", "shutil": "shutil", "subprocess": "subprocess", "glob": "glob"}
_FROM_THE_WILDCARD = regex(r"[^/]*[*?\[].*")
_PASSED_ON = regex(r".*\.(?=(os|shutil|subprocess)\.)")


class FileUse(NamedTuple):
    """A function or method that touches files, where the code names it."""

    kind: Literal["files", "shell", "unread"]
    """`shell` runs a command. `unread` is a call into a package of which nothing is known."""
    callee: ast.expr
    call: ast.Call | None
    """None where it is passed on or stored, and called elsewhere."""
    accesses: tuple[FileAccess, ...] = ()

    @property
    def command(self) -> ast.expr | None:
        return _argument(self.call, 0, "args") or _argument(self.call, 0, "command")

    @property
    def folder(self) -> ast.expr | None:
        """What a command is given as its `cwd`. Any `**keywords` may hold that."""
        for keyword in self.call.keywords if self.call else ():
            if keyword.arg is None:
                return ast.Starred(keyword.value)
            if keyword.arg == "cwd" and ast.unparse(keyword.value) != "None":
                return keyword.value
        return None


class AccessFinder:
    """Finds the uses of files in code whose names have the given bindings."""

    def __init__(self, bindings: Iterable[Binding], folder: str | None) -> None:
        self._folder = folder
        self._bindings: dict[str, list[Binding]] = {}
        for binding in bindings:
            self._bindings.setdefault(binding.name, []).append(binding)
        self._has_paths = "*" in self._bindings or any("path" in name.lower() for name in self._imports())

    def uses(self, tree: ast.AST, skipped: Container[ast.AST] = ()) -> Iterator[FileUse]:
        """The uses in a tree, in the order of the text."""
        waiting: list[tuple[ast.AST, ast.Call | None]] = [(tree, None)]
        while waiting:
            node, call = waiting.pop()
            if node in skipped:
                continue
            if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load):
                use = self._use(node, call)
                if use:
                    yield use
                if dotted(node):
                    continue
            for child in reversed(child_nodes(node)):
                waiting.append((child, node if isinstance(node, ast.Call) and child is node.func else None))

    def words_of(self, command: ast.expr | None) -> list[ast.expr] | None:
        """The words of a command that is given as a list, which no shell splits."""
        if isinstance(command, ast.Name):
            command = self._value_of(command.id)
        return command.elts if isinstance(command, (ast.List, ast.Tuple)) else None

    def command_text(self, command: ast.expr | None) -> str:
        """A command as a shell would be given it."""
        words = self.words_of(command)
        if words is None:
            return self.path_text(command)
        return shlex.join("python" if dotted(word) == "sys.executable" else self.path_text(word) for word in words)

    def path_text(self, path: ast.expr | None) -> str:
        return PathSpeller(self._full_name, self._value_of).spell(path).replace(TEMPORARY, UNKNOWN_PART)

    def package(self, use: FileUse) -> str:
        return self._full_name(use.callee).partition(".")[0]

    def _use(self, node: ast.Name | ast.Attribute, call: ast.Call | None) -> FileUse | None:
        name = self._full_name(node)
        if name in _FUNCTIONS:
            return FileUse("files", node, call, tuple(self._of_function(_FUNCTIONS[name], call)))
        if name in _OPENS:
            return self._of_open(node, call, _argument(call, 0, "file"), _argument(call, 1, "mode"))
        if _SHELL_FUNCTIONS.fullmatch(name) or self._is_shell_method(node):
            return FileUse("shell", node, call)
        is_standard = self._is_imported(node) and name.partition(".")[0] in sys.stdlib_module_names
        if name in _RUNS_A_STRING or (is_standard and not is_harmless(name)):
            return FileUse("files", node, call, (FileAccess("unknown", name),))
        if isinstance(node, ast.Attribute) and (use := self._of_method(node, call)):
            return use
        if call and self._is_imported(node) and may_be_local(name):
            paths = [self._access("unknown", argument).path for argument in _arguments(call)]
            return FileUse("unread", node, call, tuple(FileAccess("unknown", path, self._folder) for path in paths))
        return None

    def _of_function(self, parameters: _Parameters, call: ast.Call | None) -> Iterator[FileAccess]:
        for position, (kind, keyword) in enumerate(parameters):
            argument = _argument(call, position, keyword)
            if kind == "list" and call and not _arguments(call):
                argument = ast.Constant(".")
            if kind:
                yield self._access(kind, argument)

    def _of_open(
        self, node: ast.expr, call: ast.Call | None, path: ast.expr | None, mode: ast.expr | None
    ) -> FileUse | None:
        letters = "w" if mode and string_value(mode) is None else string_value(mode) or "r"
        if not set(letters) & set("wax+"):
            return None
        return FileUse("files", node, call, (self._access("overwrite", path),))

    def _of_method(self, node: ast.Attribute, call: ast.Call | None) -> FileUse | None:
        owner, method = node.value, node.attr
        arguments = call.args if call else []
        is_moved_by_class = method in _MOVING_METHODS and self._full_name(node).startswith("pathlib.")
        removes = method in ("remove", "rename") or _METHODS.get(method) == "delete" or is_moved_by_class
        if self._is_imported(node) and removes:
            # Another package's copy of a function of `os`, or `Path.unlink`.
            return FileUse("files", node, call, (self._access("delete", _argument(call, 0, "path")),))
        if method in _METHODS and (call or _METHODS[method] == "delete"):
            # A file system's object is given the path; a path's own method is given at most a flag or a text.
            is_given_the_path = method in ("rm", "rmtree") and bool(arguments)
            path = arguments[0] if is_given_the_path else owner
            return FileUse("files", node, call, (self._access(_METHODS[method], path),))
        if method in _MOVING_METHODS and call and self._has_paths and self._is_one_path(call):
            accesses = self._access("delete", owner), self._access("overwrite", _arguments(call)[0])
            return FileUse("files", node, call, accesses)
        if method == "open" and call and not self._is_imported(node):
            mode = _argument(call, 0, "mode")
            if re.fullmatch(r"[rwaxbt+]+", string_value(mode) or ""):
                return self._of_open(node, call, owner, mode)
        if call and (_SAVES.fullmatch(method) or self._writes_to_a_path(node)):
            return self._of_save(node, call)
        return None

    def _writes_to_a_path(self, node: ast.Attribute) -> bool:
        """Tell `soundfile.write` and `ElementTree.write` from the method of an open file."""
        if node.attr != "write":
            return False
        if self._is_imported(node):
            return not self._full_name(node).startswith(("sys.", "os.", "tqdm."))
        return any("etree" in name for name in self._imports())

    def _of_save(self, node: ast.Attribute, call: ast.Call) -> FileUse | None:
        """Libraries differ in which argument is the path, so take the first whose typed text looks like one."""
        named = [keyword.value for keyword in call.keywords if _PATH_KEYWORD.fullmatch(keyword.arg or "")]
        accesses = [self._access("overwrite", argument) for argument in named or call.args[:2]]
        for access in accesses:
            if "." in access.path or "/" in access.path:
                return FileUse("files", node, call, (access,))
        # Without one, `dump` is given an open file.
        if node.attr == "dump" or not accesses:
            return None
        return FileUse("files", node, call, (accesses[0],))

    def _is_one_path(self, call: ast.Call) -> bool:
        """Tell `Path.replace(target)` from the methods of strings and tables that share its name."""
        if len(_arguments(call)) != 1 or any(keyword.arg != "target" for keyword in call.keywords):
            return False
        argument: ast.expr | None = _arguments(call)[0]
        if isinstance(argument, ast.Name):
            argument = self._value_of(argument.id)
        return not isinstance(argument, (ast.Dict, ast.DictComp, ast.Lambda, ast.List))

    def _access(self, kind: AccessKind, node: ast.expr | None) -> FileAccess:
        speller = PathSpeller(self._full_name, self._value_of)
        path = speller.spell(node)
        is_literal = not speller.variables and UNKNOWN_PART not in path
        if path.startswith(TEMPORARY) and ".." not in path:
            return FileAccess("create", UNKNOWN_PART)
        path = path.replace(TEMPORARY, UNKNOWN_PART)
        if kind == "list":
            path = posixpath.normpath(_FROM_THE_WILDCARD.sub("", path))
        return FileAccess(kind, path, self._folder, is_literal)

    def _full_name(self, node: ast.expr) -> str:
        """The dotted name of a chain of attributes, from the module that its first name was imported from."""
        first, dot, attributes = dotted(node).partition(".")
        name = (self._imported_as(first) or first) + dot + attributes
        return _PASSED_ON.sub("", name)

    def _is_imported(self, node: ast.expr) -> bool:
        return bool(self._imported_as(dotted(node).partition(".")[0]))

    def _imported_as(self, name: str) -> str:
        for binding in self._bindings.get(name, ()):
            if binding.imported:
                return binding.imported
        if name in self._bindings or not name:
            return ""
        for star in self._bindings.get("*", ()):
            member = f"{star.imported}.{name}"
            if member in _FUNCTIONS or _SHELL_FUNCTIONS.fullmatch(member):
                return member
        return _STARRED.get(name, "")

    def _imports(self) -> Iterator[str]:
        return (binding.imported for found in self._bindings.values() for binding in found)

    def _value_of(self, name: str) -> ast.expr | None:
        """The value of a variable that is assigned once."""
        match self._bindings.get(name):
            case [Binding(statement=ast.Assign(targets=[ast.Name()], value=value) | ast.AnnAssign(value=value))]:
                return value
        return None

    def _is_shell_method(self, node: ast.expr) -> bool:
        """Whether it is `get_ipython().system` or its like."""
        if not isinstance(node, ast.Attribute) or node.attr not in _SHELL_METHODS:
            return False
        return isinstance(node.value, ast.Call) and dotted(node.value.func).endswith("get_ipython")


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _argument(call: ast.Call | None, position: int, name: str) -> ast.expr | None:
    if call is None:
        return None
    if position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)
