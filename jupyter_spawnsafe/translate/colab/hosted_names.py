"""Find which of a document's names refer to something from Colab, Kaggle or IPython: something "hosted"."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from jupyter_spawnsafe.syntax.bindings import Binding
from jupyter_spawnsafe.syntax.scopes import ImportNode
from jupyter_spawnsafe.syntax.tree import all_nodes, all_statements, child_nodes, dotted
from jupyter_spawnsafe.translate.colab.stand_in_table import BUILT_IN, MODULES, canonical, is_hosted, members
from jupyter_spawnsafe.translate.ipython.skeleton import Skeleton

_CATCH_A_MISSING_MODULE = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}

_Bindings = list[tuple[int, Binding]]
"""What binds one name, each with the index of its cell."""


class HostedNames:
    """Sorts the names by how they can be replaced. A name's "meaning" is the full name of what it refers to."""

    def __init__(self, skeletons: Sequence[Skeleton], bindings: Mapping[str, _Bindings]) -> None:
        self._skeletons = skeletons
        self._chains: dict[int, set[str]] = {}
        self.probes = {node for skeleton in skeletons if "colab" in skeleton.code for node in _probes(skeleton.tree)}
        """Imports that ask whether this is Colab. They stay, so that the author's own fallback runs."""
        self.meanings: dict[str, str] = {}
        """Names that mean one hosted thing, everywhere."""
        self.ambiguous: set[str] = set()
        """Names that mean something else too, so that their import has to become an assignment."""
        self.rebound: dict[str, tuple[str, int]] = {}
        """IPython's builtins that the document binds itself: their meaning, and the first cell that binds them."""
        self.shells = {name for name, found in bindings.items() if all(_is_shell(binding) for _, binding in found)}
        """Names for the result of `get_ipython()`."""

        built_in = {name: meaning for name, meaning in BUILT_IN.items() if self._chains_from(name)}
        starred = self._star_imported(bindings.get("*", []))
        imported = {name for name, found in bindings.items() if any(is_hosted(bound.imported) for _, bound in found)}
        for name in {*imported, *built_in, *starred, "google"} - {"*"}:
            self._classify(name, bindings.get(name, []), built_in.get(name), starred.get(name))

    def meaning(self, name: str, cell: int) -> str:
        """What a name means in the cell of this index, or nothing if it cannot be replaced there."""
        if name in self.meanings:
            return self.meanings[name]
        meaning, first_rebound = self.rebound.get(name, ("", 0))
        return meaning if cell < first_rebound else ""

    def attributes(self, prefix: str) -> list[str]:
        """What the document reads directly after `prefix.`."""
        found = set()
        for chain in self._chains_from(prefix.partition(".")[0]):
            if chain.startswith(f"{prefix}."):
                found.add(chain.removeprefix(f"{prefix}.").partition(".")[0])
        return sorted(found)

    def _star_imported(self, star_imports: _Bindings) -> dict[str, str]:
        """The meanings of the names that come from a star import and are used."""
        meanings: dict[str, str] = {}
        for _, binding in star_imports:
            if binding.statement not in self.probes:
                meanings |= members(canonical(binding.imported))
        return {name: meaning for name, meaning in meanings.items() if self._chains_from(name)}

    def _classify(self, name: str, found: _Bindings, built_in: str | None, starred: str | None) -> None:
        """`built_in` is the name's meaning in every kernel, and `starred` the one that a star import gives it."""
        if name == "google" and self._imports_colab(found):
            # Other packages share this name, so it is only a prefix.
            self.meanings[name] = name
            return
        if built_in:
            # A parameter called `display` is common, and needs no care: the helper keeps its name.
            found = [(index, binding) for index, binding in found if binding.is_global or binding.imported]
        meanings = {self._meaning_of(binding) for _, binding in found}
        if starred:
            meanings.add(starred)
        if any(map(is_hosted, meanings)):
            if len(meanings) == 1 and self._can_be_replaced(name, *meanings):
                self.meanings[name] = meanings.pop()
                return
            self.ambiguous.add(name)
        if not built_in:
            return
        first_global = next((index for index, binding in found if binding.is_global), None)
        if first_global is not None:
            self.rebound[name] = built_in, first_global
        elif name not in self.ambiguous:
            self.meanings[name] = built_in

    def _meaning_of(self, binding: Binding) -> str:
        return "" if binding.statement in self.probes else canonical(binding.imported)

    def _imports_colab(self, found: _Bindings) -> bool:
        statements = {binding.statement for _, binding in found}
        return any(map(_is_colab_import, statements - self.probes))

    def _can_be_replaced(self, name: str, meaning: str) -> bool:
        """Whether every use can be replaced. A module has no stand-in, so it must only be used to reach its members."""
        if meaning not in MODULES:
            return True
        reached = [canonical(meaning + chain.removeprefix(name)) for chain in self._chains_from(name)]
        return all(is_hosted(full) and full not in MODULES for full in reached)

    def _chains_from(self, name: str) -> set[str]:
        """The chains of attributes, such as `name.a.b`, that start with a name anywhere in the document."""
        found = set()
        for index, skeleton in enumerate(self._skeletons):
            if name not in skeleton.code:
                continue
            if index not in self._chains:
                self._chains[index] = _longest_chains(skeleton.tree)
            found |= {chain for chain in self._chains[index] if chain.partition(".")[0] == name}
        return found


def _longest_chains(tree: ast.Module) -> set[str]:
    chains = set()
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        chain = dotted(node)
        if chain:
            chains.add(chain)
        else:
            waiting += child_nodes(node)
    return chains


def _is_shell(binding: Binding) -> bool:
    match binding.statement:
        case ast.Assign(value=ast.Call(func=function)):
            return dotted(function).rpartition(".")[2] == "get_ipython"
    return False


def _probes(tree: ast.Module) -> Iterator[ast.stmt]:
    """The imports of Colab inside a `try` that goes on without it."""
    for statement in all_statements(tree):
        if isinstance(statement, ast.Try) and any(map(_falls_back, statement.handlers)):
            yield from filter(_is_colab_import, all_statements(ast.Module(statement.body, [])))


def _is_colab_import(node: ast.stmt) -> bool:
    return isinstance(node, ImportNode) and "colab" in ast.unparse(node)


def _falls_back(handler: ast.ExceptHandler) -> bool:
    """Whether a handler catches a failed import, and does not raise in its turn."""
    if isinstance(handler.body[-1], ast.Raise):
        return False
    if handler.type is None:
        return True
    caught = {node.id for node in all_nodes(handler.type) if isinstance(node, ast.Name)}
    return bool(caught & _CATCH_A_MISSING_MODULE)
