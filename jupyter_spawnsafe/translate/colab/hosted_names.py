"""Which of a document's names mean something from Colab, Kaggle or IPython."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from jupyter_spawnsafe.syntax.bindings import Binding
from jupyter_spawnsafe.syntax.tree import all_statements, dotted
from jupyter_spawnsafe.translate.colab.stand_in_table import BUILT_IN, MODULES, canonical, is_hosted, members
from jupyter_spawnsafe.translate.ipython.skeleton import Skeleton

_CATCH_A_MISSING_MODULE = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


class HostedNames:
    def __init__(self, skeletons: Sequence[Skeleton], bindings: Mapping[str, list[tuple[int, Binding]]]) -> None:
        self._skeletons = skeletons
        self._chains: dict[int, set[str]] = {}
        self.probes = {node for skeleton in skeletons if "colab" in skeleton.code for node in _probes(skeleton.tree)}
        """Imports that ask whether this is Colab. They stay, so that the author's own fallback runs."""
        self.meanings: dict[str, str] = {}
        """Names that mean one hosted thing, everywhere."""
        self.shared: set[str] = set()
        """Names that mean something else too, so that their import has to become an assignment."""
        self.early: dict[str, tuple[str, int]] = {}
        """IPython's builtins that the document binds itself, with the index of the first cell that does."""
        self.shells = {name for name, found in bindings.items() if all(_is_shell(binding) for _, binding in found)}
        """Names for the result of `get_ipython()`."""
        implicit = {name: meaning for name, meaning in BUILT_IN.items() if self._reads(name)}
        starred: dict[str, str] = {}
        for _, star in bindings.get("*", ()):
            starred |= members(canonical(star.imported)) if star.statement not in self.probes else {}
        starred = {name: meaning for name, meaning in starred.items() if self._reads(name)}
        imported = {name for name, found in bindings.items() if any(is_hosted(bound.imported) for _, bound in found)}
        for name in {*imported, *implicit, *starred, "google"} - {"*"}:
            self._classify(name, bindings.get(name, []), implicit.get(name), starred.get(name))

    def meaning(self, name: str, cell: int) -> str:
        meaning, bound_from = self.early.get(name, ("", 0))
        return self.meanings.get(name, meaning if cell < bound_from else "")

    def attributes(self, prefix: str) -> list[str]:
        """What the document reads directly after `prefix.`."""
        chains = (chain for chain in self._reads(prefix.partition(".")[0]) if chain.startswith(f"{prefix}."))
        return sorted({chain[len(prefix) + 1 :].partition(".")[0] for chain in chains})

    def _classify(self, name: str, found: list[tuple[int, Binding]], implicit: str | None, starred: str | None) -> None:
        if implicit:
            # A parameter called `display` is common, and needs no care: the helper keeps its name.
            found = [(index, bound) for index, bound in found if bound.is_global or bound.imported]
        meanings = {"" if bound.statement in self.probes else canonical(bound.imported) for _, bound in found}
        meanings |= {starred} if starred else set()
        first_global = next((index for index, binding in found if binding.is_global), None)
        if name == "google" and any(_imports_colab(b.statement) and b.statement not in self.probes for _, b in found):
            # Other packages share this name, so it is only a prefix.
            self.meanings[name] = name
        elif not any(map(is_hosted, meanings)):
            if implicit and first_global is None:
                self.meanings[name] = implicit
            elif implicit and first_global is not None:
                self.early[name] = implicit, first_global
        elif len(meanings) == 1 and self._can_be_replaced(name, *meanings):
            self.meanings[name] = meanings.pop()
        else:
            self.shared.add(name)
            if implicit and first_global is not None:
                self.early[name] = implicit, first_global

    def _can_be_replaced(self, name: str, meaning: str) -> bool:
        """A module can if it is only ever used to reach its members."""
        reached = (canonical(meaning + chain[len(name) :]) for chain in self._reads(name))
        return meaning not in MODULES or all(is_hosted(full) and full not in MODULES for full in reached)

    def _reads(self, name: str) -> set[str]:
        """The chains of attributes that start with a name."""
        cells = (index for index, skeleton in enumerate(self._skeletons) if name in skeleton.code)
        return {chain for index in cells for chain in self._cell_chains(index) if chain.partition(".")[0] == name}

    def _cell_chains(self, index: int) -> set[str]:
        if index not in self._chains:
            chains = self._chains[index] = set()
            waiting: list[ast.AST] = [self._skeletons[index].tree]
            while waiting:
                node = waiting.pop()
                if isinstance(node, (ast.Name, ast.Attribute)) and (chain := dotted(node)):
                    chains.add(chain)
                else:
                    waiting += ast.iter_child_nodes(node)
        return self._chains[index]


def _is_shell(binding: Binding) -> bool:
    value = binding.statement.value if isinstance(binding.statement, ast.Assign) else None
    return isinstance(value, ast.Call) and dotted(value.func).rpartition(".")[2] == "get_ipython"


def _probes(tree: ast.Module) -> Iterator[ast.stmt]:
    for statement in all_statements(tree):
        if isinstance(statement, ast.Try) and any(map(_falls_back, statement.handlers)):
            yield from filter(_imports_colab, all_statements(ast.Module(statement.body, [])))


def _imports_colab(node: ast.stmt) -> bool:
    return isinstance(node, (ast.Import, ast.ImportFrom)) and "colab" in ast.unparse(node)


def _falls_back(handler: ast.ExceptHandler) -> bool:
    caught = {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)} if handler.type else None
    return (caught is None or bool(caught & _CATCH_A_MISSING_MODULE)) and not isinstance(handler.body[-1], ast.Raise)
