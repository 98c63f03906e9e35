"""Replace what a notebook imports from Colab, Kaggle and IPython, so that the script needs none of them.

The table of replacements is in `stand_in_table`. A name's "meaning" is the full name of what it refers to.
"""

from __future__ import annotations

import ast
import copy

from jupyter_spawnsafe.syntax.scopes import ImportNode, import_target, imported_name
from jupyter_spawnsafe.syntax.text import comment, literal
from jupyter_spawnsafe.syntax.tree import all_nodes, all_statements, dotted
from jupyter_spawnsafe.translate.colab.hosted_names import HostedNames
from jupyter_spawnsafe.translate.colab.stand_in_table import (
    ADVICE,
    BUILT_IN,
    MODULES,
    STAND_INS,
    canonical,
    is_hosted,
    members,
    split_member,
)
from jupyter_spawnsafe.translate.context import Context, Draft
from jupyter_spawnsafe.translate.ipython.nbconvert_calls import is_shell_method

# A document that has none of these words uses nothing hosted.
_CLUES = ("IPython", "colab", "kaggle_secrets", "matplotlib_inline", "display", "get_ipython")
_SHELL_HELPERS = {"system": "run_shell", "system_raw": "run_shell", "getoutput": "shell_output"}
_BUILTIN_STAND_INS = ("KeyError", "object")


class StandIns:
    """Rewrites a document's cells, one by one."""

    def __init__(self, draft: Draft) -> None:
        self._names = draft.names
        has_clues = any(word in skeleton.code for skeleton in draft.skeletons for word in _CLUES)
        bindings = draft.names.bindings if has_clues else {}
        hosted = HostedNames(draft.skeletons, bindings)
        self._hosted = hosted
        # In a plain script the builtin is missing, and code that can do without the shell catches NameError.
        self._lacks_shell = "get_ipython" in hosted.meanings and "get_ipython" not in bindings
        self._words_to_look_for: set[str] = set()
        if not has_clues:
            return
        self._words_to_look_for.update(_CLUES, hosted.meanings, hosted.ambiguous, hosted.rebound, hosted.shells)
        for name, meaning in hosted.meanings.items():
            if meaning in MODULES or STAND_INS.get(meaning) == name:
                self._names.release(name)
        for name in BUILT_IN.keys() - bindings.keys():
            self._names.release(name)

    def rewrite(self, context: Context) -> None:
        """Replace whole statements first, and then the hosted names in those that are left."""
        if not any(word in context.skeleton.code for word in self._words_to_look_for):
            return
        for statement in all_statements(context.skeleton.tree):
            if isinstance(statement, ImportNode) and statement not in self._hosted.probes:
                self._replace_import(statement, context)
            elif isinstance(statement, ast.Expr) and not context.editor.is_replaced(statement):
                self._drop_call(statement, context)
            elif isinstance(statement, ast.Assign) and self._is_a_setting(statement, context):
                context.editor.replace_statement(statement, [comment(context.editor.source(statement))])
        replaced: set[ast.AST] = set()
        for node, parent in context.editor.remaining(context.skeleton.tree):
            if parent in replaced or (isinstance(node, ast.expr) and self._replace_use(node, context)):
                replaced.add(node)

    def _meaning(self, node: ast.AST, context: Context) -> str:
        """The full name of the hosted thing that a chain of names means, or nothing."""
        name, dot, attributes = dotted(node).partition(".")
        meaning = self._hosted.meaning(name, context.index)
        full = canonical(meaning + dot + attributes)
        return full if is_hosted(full) else ""

    def _is_a_setting(self, statement: ast.Assign, context: Context) -> bool:
        """Whether it only configures the host, as `InteractiveShell.ast_node_interactivity = "all"` does."""
        targets = statement.targets
        return all(isinstance(target, ast.Attribute) and self._meaning(target, context) for target in targets)

    def _replace_import(self, statement: ImportNode, context: Context) -> None:
        """Take the hosted parts out of an import. Those whose name is ambiguous become assignments."""
        kept = []
        assignments = []
        for alias in statement.names:
            target = import_target(statement, alias)
            if not is_hosted(alias.name if isinstance(statement, ast.Import) else target):
                kept.append(alias)
                continue
            if alias.name == "*":
                meanings = members(canonical(target.removesuffix(".*")))
            else:
                meanings = {imported_name(statement, alias): canonical(target)}
            for name, meaning in meanings.items():
                if name in self._hosted.ambiguous:
                    assignments.append(f"{name} = {self._value(name, meaning, statement, context)}")
        if len(kept) == len(statement.names):
            return

        source = context.editor.source(statement)
        if "colab" in source or "kaggle_" in source:
            context.note("colab", "this import works only on Colab or Kaggle", statement)
        parts = []
        if "#" in source:
            # Keeps the comments inside it.
            parts.append(comment(source))
        if kept:
            shortened = copy.copy(statement)
            shortened.names = kept
            parts.append(ast.unparse(shortened))
        context.editor.replace_statement(statement, parts + assignments)

    def _value(self, prefix: str, meaning: str, node: ast.stmt, context: Context) -> str:
        """What to assign to an ambiguous name. A module becomes a namespace of the members that the document reads."""
        if meaning not in MODULES:
            return self._stand_in(meaning, node, context)
        namespace = f"{context.module('types')}.SimpleNamespace"
        keywords = []
        for name in self._hosted.attributes(prefix):
            member = canonical(f"{meaning}.{name}")
            if member in STAND_INS or member in MODULES:
                keywords.append(f"{name}={self._value(f'{prefix}.{name}', member, node, context)}")
        return f"{namespace}({', '.join(keywords)})"

    def _drop_call(self, statement: ast.Expr, context: Context) -> None:
        """Turn a call that a script can do without, or cannot make, into a comment."""
        first = _first_name_chain(statement.value)
        callee = _callee(statement.value)
        member, _ = split_member(self._meaning(first, context))
        is_on_get_ipython = member == "IPython.get_ipython" and callee is not first
        if is_on_get_ipython and _shell_helper(callee):
            return
        variable, _, attributes = dotted(first).partition(".")
        is_on_shell = is_on_get_ipython or (attributes and variable in self._hosted.shells)
        stand_in = STAND_INS.get(member)
        source = context.editor.source(statement)
        if is_on_shell:
            parts = context.set_aside("untranslated", "a script has no IPython shell", source, statement)
        elif member and not stand_in and member not in MODULES:
            parts = context.set_aside("untranslated", f"{member} has no equivalent in a script", source, statement)
        elif stand_in == "do_nothing" or (stand_in == "RichOutput" and _has_inert_arguments(statement)):
            parts = [comment(source)]
            if member in ADVICE:
                context.note("manual", ADVICE[member], statement)
        else:
            return
        context.editor.replace_statement(statement, parts)

    def _replace_use(self, node: ast.expr, context: Context) -> bool:
        """Replace an expression if it names something hosted, and tell whether it did."""
        helper = _shell_helper(node)
        if helper and self._hosted.meaning("get_ipython", context.index):
            context.editor.replace(node, context.helper(helper))
            return True
        if isinstance(node, ast.Attribute) and is_shell_method(node) and node.attr != "__class__" and self._lacks_shell:
            context.editor.replace(node.value, f"{context.helper('require_ipython')}()")
            return True
        if not isinstance(node, (ast.Name, ast.Attribute)) or not isinstance(node.ctx, ast.Load):
            return False
        meaning = self._meaning(node, context)
        if not meaning or meaning in MODULES:
            return False
        _, attributes_of_member = split_member(meaning)
        if isinstance(node, ast.Attribute) and attributes_of_member:
            return False
        stand_in = self._stand_in(meaning, node, context)
        if isinstance(node, ast.Name) and node.id in self._hosted.meanings:
            self._names.alias(node.id, stand_in)
        else:
            context.editor.replace(node, stand_in)
        return True

    def _stand_in(self, meaning: str, node: ast.stmt | ast.expr, context: Context) -> str:
        """An expression that replaces a hosted thing."""
        if meaning in ADVICE:
            context.note("manual", ADVICE[meaning], node)
        if meaning not in STAND_INS:
            context.note("untranslated", f"{meaning} has no equivalent in a script, and fails if it is used", node)
            return f"{context.helper('NotebookOnly')}({literal(meaning)})"
        name = STAND_INS[meaning]
        if name in _BUILTIN_STAND_INS:
            return context.builtin(name)
        return context.helper(name)


def _first_name_chain(node: ast.expr) -> ast.expr:
    """The `a.b` of `a.b().c()`."""
    while isinstance(node, (ast.Call, ast.Attribute)) and not dotted(node):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def _callee(node: ast.expr) -> ast.expr:
    return node.func if isinstance(node, ast.Call) else node


def _shell_helper(node: ast.expr) -> str | None:
    """The snippet that replaces `get_ipython().system` or its like."""
    if isinstance(node, ast.Attribute) and is_shell_method(node):
        return _SHELL_HELPERS.get(node.attr)
    return None


def _has_inert_arguments(statement: ast.Expr) -> bool:
    """Whether a call's arguments do no work that would be lost with it."""
    return not any(
        isinstance(node, (ast.Call, ast.NamedExpr, ast.Await, ast.comprehension)) and node is not statement.value
        for node in all_nodes(statement)
    )
