"""Replace what a notebook imports from Colab, Kaggle and IPython, so that the script needs none of them."""

from __future__ import annotations

import ast
import re

from jupyter_spawnsafe.syntax.bindings import imported_name
from jupyter_spawnsafe.syntax.text import comment, literal
from jupyter_spawnsafe.syntax.tree import all_statements, dotted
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
from jupyter_spawnsafe.translate.context import Context, Progress
from jupyter_spawnsafe.translate.ipython.nbconvert_calls import is_shell_method

_CLUES = ("IPython", "colab", "kaggle_secrets", "matplotlib_inline", "display", "get_ipython")
_SHELL_HELPERS = {"system": "run_shell", "system_raw": "run_shell", "getoutput": "shell_output"}


class StandIns:
    def __init__(self, progress: Progress) -> None:
        self._names = progress.names
        is_needed = any(word in skeleton.code for skeleton in progress.skeletons for word in _CLUES)
        self._found = found = HostedNames(progress.skeletons, progress.names.bindings if is_needed else {})
        for name, meaning in found.meanings.items():
            if meaning in MODULES or STAND_INS.get(meaning) == name:
                self._names.release(name)
        # In a plain script the builtin is missing, and code that can do without the shell catches NameError.
        self._lacks_shell = "get_ipython" in found.meanings and "get_ipython" not in progress.names.bindings
        for name in BUILT_IN.keys() - progress.names.bindings.keys() if is_needed else ():
            self._names.release(name)
        words = {*found.meanings, *found.shared, *found.early, *found.shells}
        self._words = {*_CLUES, *words} if is_needed else set()

    def rewrite(self, context: Context) -> None:
        if not any(word in context.skeleton.code for word in self._words):
            return
        for statement in all_statements(context.skeleton.tree):
            if isinstance(statement, (ast.Import, ast.ImportFrom)) and statement not in self._found.probes:
                self._replace_import(statement, context)
            elif isinstance(statement, ast.Expr) and not context.editor.is_replaced(statement):
                self._drop_call(statement, context)
            elif isinstance(statement, ast.Assign) and self._is_a_setting(statement, context):
                context.editor.replace_statement(statement, [comment(context.editor.source(statement))])
        inside_replaced: set[ast.AST] = set()
        for node, parent in context.editor.remaining(context.skeleton.tree):
            if parent in inside_replaced or (isinstance(node, ast.expr) and self._replace_use(node, context)):
                inside_replaced.add(node)

    def _meaning(self, node: ast.AST, context: Context) -> str:
        """The full name of the hosted thing that a chain of names means."""
        name, dot, attributes = dotted(node).partition(".")
        meaning = self._found.meaning(name, context.index)
        full = canonical(meaning + dot + attributes)
        return full if is_hosted(full) else ""

    def _is_a_setting(self, statement: ast.Assign, context: Context) -> bool:
        """Such as `InteractiveShell.ast_node_interactivity = "all"`."""
        targets = statement.targets
        return all(isinstance(target, ast.Attribute) and self._meaning(target, context) for target in targets)

    def _replace_import(self, statement: ast.Import | ast.ImportFrom, context: Context) -> None:
        kept, assignments = [], []
        for alias in statement.names:
            name, bound = imported_name(statement, alias)
            if not is_hosted(alias.name if isinstance(statement, ast.Import) else bound):
                kept.append(alias)
            else:
                named = members(canonical(bound)) if name == "*" else {name: canonical(bound)}
                shared = [(name, meaning) for name, meaning in named.items() if name in self._found.shared]
                assignments += [
                    f"{name} = {self._value(name, meaning, statement, context)}" for name, meaning in shared
                ]
        if len(kept) == len(statement.names):
            return
        source = context.editor.source(statement)
        if re.search(r"colab|kaggle_", source):
            context.note("colab", "this import works only on Colab or Kaggle", statement)
        rest = ast.Import(kept) if isinstance(statement, ast.Import) else ast.ImportFrom(statement.module, kept, 0)
        parts = [comment(source)] * ("#" in source) + [ast.unparse(rest)] * bool(kept) + assignments
        context.editor.replace_statement(statement, parts)

    def _value(self, prefix: str, meaning: str, node: ast.stmt, context: Context) -> str:
        """What to assign to a name that has other meanings too. A module has the members that the document reads."""
        if meaning not in MODULES:
            return self._stand_in(meaning, node, context)
        used = {name: canonical(f"{meaning}.{name}") for name in self._found.attributes(prefix)}
        known = {name: inner for name, inner in used.items() if inner in STAND_INS or inner in MODULES}
        values = (f"{name}={self._value(f'{prefix}.{name}', inner, node, context)}" for name, inner in known.items())
        return f"{context.module('types')}.SimpleNamespace({', '.join(values)})"

    def _drop_call(self, statement: ast.Expr, context: Context) -> None:
        """Turn a call that a script can do without, or cannot make, into a comment."""
        node, chain = statement.value, ""
        while isinstance(node, (ast.Call, ast.Attribute)) and not (chain := dotted(node)):
            node = node.func if isinstance(node, ast.Call) else node.value
        member = split_member(self._meaning(node, context))[0]
        source = context.editor.source(statement)
        is_on_shell = member == "IPython.get_ipython" and _callee(statement.value) is not node
        if is_on_shell and _shell_helper(_callee(statement.value)):
            return
        if is_on_shell or ("." in chain and chain.partition(".")[0] in self._found.shells):
            parts = context.set_aside("untranslated", "a script has no IPython shell", source, statement)
        elif member and member not in STAND_INS and member not in MODULES:
            parts = context.set_aside("untranslated", f"{member} has no equivalent in a script", source, statement)
        elif STAND_INS.get(member) == "do_nothing" or (STAND_INS.get(member) == "RichOutput" and _is_inert(statement)):
            parts = [comment(source)]
            if member in ADVICE:
                context.note("manual", ADVICE[member], statement)
        else:
            return
        context.editor.replace_statement(statement, parts)

    def _replace_use(self, node: ast.expr, context: Context) -> bool:
        if (helper := _shell_helper(node)) and self._found.meaning("get_ipython", context.index):
            context.editor.replace(node, context.helper(helper))
            return True
        if isinstance(node, ast.Attribute) and is_shell_method(node) and node.attr != "__class__" and self._lacks_shell:
            context.editor.replace(node.value, f"{context.helper('require_ipython')}()")
            return True
        meaning = self._meaning(node, context) if isinstance(node, (ast.Name, ast.Attribute)) else ""
        goes_past_member = isinstance(node, ast.Attribute) and split_member(meaning)[1]
        if not meaning or meaning in MODULES or goes_past_member or not _is_read(node):
            return False
        stand_in = self._stand_in(meaning, node, context)
        if isinstance(node, ast.Name) and node.id in self._found.meanings:
            self._names.alias(node.id, stand_in)
        else:
            context.editor.replace(node, stand_in)
        return True

    def _stand_in(self, meaning: str, node: ast.stmt | ast.expr, context: Context) -> str:
        if meaning in ADVICE:
            context.note("manual", ADVICE[meaning], node)
        if meaning not in STAND_INS:
            context.note("untranslated", f"{meaning} has no equivalent in a script, and fails if it is used", node)
            return f"{context.helper('NotebookOnly')}({literal(meaning)})"
        snippet = STAND_INS[meaning]
        return context.builtin(snippet) if snippet in ("KeyError", "object") else context.helper(snippet)


def _callee(node: ast.expr) -> ast.expr:
    return node.func if isinstance(node, ast.Call) else node


def _shell_helper(node: ast.expr) -> str | None:
    return _SHELL_HELPERS.get(node.attr) if isinstance(node, ast.Attribute) and is_shell_method(node) else None


def _is_read(node: ast.expr) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


def _is_inert(statement: ast.Expr) -> bool:
    """Whether a call's arguments do no work that would be lost with it."""
    return not any(
        isinstance(node, (ast.Call, ast.NamedExpr, ast.Await, ast.comprehension)) and node is not statement.value
        for node in ast.walk(statement)
    )
