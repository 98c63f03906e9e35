"""Lets each generated name keep its meaning from one export to the next.

A pickle holds a function or a class by its name. Names are first handed out in order, so a lambda that is added would
take the name of another. Where there is an earlier script, a definition therefore gets the name that its code had
there, and a name that stood for other code is never used again. A *meaning* is a digest of a definition's code.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from jupyter_spawnsafe.export.script_names import ScriptNames
from jupyter_spawnsafe.export.write.record import digest, has_record, recorded_names
from jupyter_spawnsafe.syntax.editor import Editor
from jupyter_spawnsafe.syntax.parse import TooDeep, parse
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, Scopes, own_statements
from jupyter_spawnsafe.syntax.text import is_exported
from jupyter_spawnsafe.syntax.tree import string_value
from jupyter_spawnsafe.translate.exported import helper_name

_MEANING_LENGTH = 8


class Named(NamedTuple):
    body: str
    meanings: dict[str, str]
    """For every name that this export or an earlier one has generated."""
    warnings: list[str]


def keep_names(body: str, names: ScriptNames, earlier_script: str | None) -> Named:
    """Rename the generated definitions of a new script, so that they agree with the script that it replaces."""
    if earlier_script is None or not is_exported(earlier_script):
        earlier_script = ""
    if not (names.generated or earlier_script):
        return Named(body, {}, [])
    tree = parse(body)
    definitions = _definitions(tree)
    old_definitions = _definitions_in(earlier_script)
    if has_record(earlier_script):
        earlier = recorded_names(earlier_script)
    else:
        # The first release kept no record. What the document lacks, that export may have generated.
        unknown = [name for name in old_definitions if name in names.generated or name not in definitions]
        earlier = _Meanings(old_definitions, unknown).of_all([name for name in unknown if names.is_open(name)])

    generated = [name for name in names.generated if name in definitions]
    taken_over = [name for name in earlier if name in definitions and name not in generated]
    meanings = _Meanings(definitions, [*generated, *taken_over]).of_all([*generated, *taken_over])
    new_names = _match({name: meanings[name] for name in generated}, earlier, names)
    for name in generated:
        if name not in new_names and _was_only_edited(name, names, new_names, earlier, definitions, old_definitions):
            new_names[name] = name
    for name in sorted(generated, key=earlier.__contains__):
        if name not in new_names:
            new_names[name] = _unused_name(name, names, {*earlier, *new_names.values()})

    warnings = [
        f"`{name}` stood for other code in the earlier script; a pickle that holds it now loads this definition"
        for name in taken_over
        if meanings[name] != earlier[name]
    ]
    record = earlier | {new_names.get(name, name): meaning for name, meaning in meanings.items()}
    return Named(_renamed(body, tree, new_names), record, warnings)


def _definitions(tree: ast.Module) -> dict[str, DefinitionNode]:
    statements = (node for top in tree.body for node in own_statements(top))
    return {node.name: node for node in statements if isinstance(node, DefinitionNode)}


def _definitions_in(script: str) -> dict[str, DefinitionNode]:
    try:
        definitions = _definitions(parse(script))
    except (SyntaxError, ValueError, TooDeep):  # An edit has broken it.
        return {}
    return {name: node for name, node in definitions.items() if not helper_name(node)}


def _match(meanings: dict[str, str], earlier: dict[str, str], names: ScriptNames) -> dict[str, str]:
    """For each definition whose code an earlier export had, the name that it had there."""
    matched = {name: name for name, meaning in meanings.items() if earlier.get(name) == meaning}
    left = {old: meaning for old, meaning in earlier.items() if old not in matched and names.is_open(old)}
    for name, meaning in meanings.items():
        old = next((old for old in left if left[old] == meaning), None)
        if old and name not in matched:
            matched[name] = old
            del left[old]
    return matched


def _was_only_edited(
    name: str,
    names: ScriptNames,
    matched: dict[str, str],
    earlier: dict[str, str],
    definitions: dict[str, DefinitionNode],
    old_definitions: dict[str, DefinitionNode],
) -> bool:
    """Whether the owner has edited a definition that has a name of its own, and left its namesakes where they were.

    It then keeps its name, as an edited function does in any script. An edited lambda cannot be told from a new one.
    """
    own = names.generated[name].own
    if not own or name not in old_definitions or name in matched.values():
        return False
    namesakes = {other for other in names.generated if own in other and other in definitions}
    if namesakes != {other for other in earlier if own in other and other in old_definitions}:
        return False
    if any(matched.get(other, other) != other for other in namesakes):
        return False
    return _captured(definitions[name]) == _captured(old_definitions[name])


def _captured(node: DefinitionNode) -> list[str]:
    """The variables that a pickled `partial` gives it by position."""
    if isinstance(node, ast.ClassDef):
        return []
    return [parameter.arg for parameter in node.args.posonlyargs]


def _unused_name(name: str, names: ScriptNames, taken: set[str]) -> str:
    own, candidates = names.generated[name]
    namesakes = [other for other, each in names.generated.items() if own and each.own == own]
    numbered = (f"{candidates[0]}_{number}" for number in itertools.count(2))
    choices = itertools.chain([name], candidates, namesakes, numbered)
    return next(choice for choice in choices if choice not in taken and names.is_open(choice))


def _renamed(body: str, tree: ast.Module, new_names: dict[str, str]) -> str:
    changed = {old: new for old, new in new_names.items() if old != new}
    if not changed:
        return body
    editor = Editor(body)
    scopes = Scopes()
    for statement in tree.body:
        # A helper may have a local variable of the same name.
        scope = scopes.of_statement(statement)
        used = changed.keys() & {*scope.free, *scope.bound}
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id in used:
                editor.replace(node, changed[node.id])
            elif isinstance(node, DefinitionNode) and node.name in used:
                editor.replace_span(*editor.name_span(node), changed[node.name])
    return editor.result()[0]


class _Meanings:
    """Digests that depend on neither layout, comments, the version of Python nor the generated names themselves."""

    def __init__(self, definitions: dict[str, DefinitionNode], generated: Collection[str]) -> None:
        self._definitions = definitions
        self._generated = frozenset(generated)

    def of_all(self, names: list[str]) -> dict[str, str]:
        return {name: self._of(name, frozenset()) for name in names}

    def _of(self, name: str, callers: frozenset[str]) -> str:
        if name in callers:
            return ""
        root = self._definitions[name]
        words = []
        for node in ast.walk(root):
            if isinstance(node, ast.Name) and node.id in self._generated:
                words.append(self._of(node.id, callers | {name}))
            elif node is not _docstring(root):
                words += [type(node).__name__, *_fields(node, skip="name" if node is root else "kind")]
        return digest(" ".join(words))[:_MEANING_LENGTH]


def _docstring(node: DefinitionNode) -> ast.expr | None:
    first = node.body[0]
    return first.value if isinstance(first, ast.Expr) and string_value(first.value) is not None else None


def _fields(node: ast.AST, skip: str) -> Iterator[str]:
    """What a node holds, without its children's content. Empty fields do not count, since new Pythons add some."""
    for field, value in ast.iter_fields(node):
        if field != skip and value is not None and value != []:
            items = value if isinstance(value, list) else [value]
            yield from (f"{field}={'' if isinstance(item, ast.AST) else ascii(item)}" for item in items)
