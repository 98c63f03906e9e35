"""Compare a code object with the nodes of the source that it may have been compiled from."""

from __future__ import annotations

import ast
import dis
import warnings
from types import CodeType

from jupyter_spawnsafe.syntax.scopes import DefinitionNode, FunctionNode, parameters


def compiled_name(node: ast.AST) -> str:
    """The `co_name` that a node's code gets. Empty if it has no code of its own."""
    if isinstance(node, DefinitionNode):
        return node.name
    if isinstance(node, ast.Lambda):
        return "<lambda>"
    if isinstance(node, ast.GeneratorExp):
        return "<genexpr>"
    return ""


def could_be(node: ast.AST, code: CodeType) -> bool:
    """Whether a node has the name and the parameters of a function's or a generator's code."""
    if isinstance(node, ast.ClassDef) or compiled_name(node) != code.co_name:
        return False
    if not isinstance(node, FunctionNode):
        return True
    # In a class, the compiler renames a parameter that starts with two underscores.
    names = [parameter.arg for parameter in parameters(node.args) if not parameter.arg.startswith("__")]
    return all(name in code.co_varnames for name in names)


def unshared_words(node: ast.AST, code: CodeType) -> int:
    """How many names and constants are in only one of the two."""
    return len(_words_of_node(node) ^ _words_of_code(code))


def is_another_lambda(node: ast.AST, code: CodeType) -> bool:
    """Whether a node is a lambda, and not this one. Lambdas may share a line and all their words."""
    if not isinstance(node, ast.Lambda):
        return False
    if hasattr(code, "co_positions"):  # From Python 3.11, code knows its columns.
        return all(end != node.body.end_col_offset for _, _, _, end in code.co_positions())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        constants = compile(ast.Expression(node), "<lambda>", "eval", dont_inherit=True).co_consts
    return all(_instructions(other) != _instructions(code) for other in constants if isinstance(other, CodeType))


def _words_of_node(node: ast.AST) -> set[str]:
    words = {"None"}  # Code may have this constant whether or not the source does.
    for part in ast.walk(node):
        if isinstance(part, ast.Constant):
            words.add(repr(part.value))
        elif isinstance(part, ast.Name):
            words.add(part.id)
        elif isinstance(part, ast.Attribute):
            words.add(part.attr)
        elif isinstance(part, ast.arg | ast.keyword) and part.arg:
            words.add(part.arg)
    return words


def _words_of_code(code: CodeType) -> set[str]:
    words = {"None", *code.co_names, *code.co_varnames, *code.co_freevars}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            words |= _words_of_code(constant)
        else:
            words.add(repr(constant))
    return words


def _instructions(code: CodeType) -> list[object]:
    """The bytecode, in a form that is the same whether a name is a global or is captured."""
    instructions: list[object] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            instructions.append(instruction.argval)
        else:
            instructions.append((instruction.opname, instruction.argrepr))
    return instructions
