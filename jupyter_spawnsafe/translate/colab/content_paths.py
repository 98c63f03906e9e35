"""Rebase /content and /kaggle in Python's strings."""

from __future__ import annotations

import ast
import re

from jupyter_spawnsafe.syntax.tokens import StringToken, strings
from jupyter_spawnsafe.syntax.tree import dotted, string_value
from jupyter_spawnsafe.translate.colab.locations import ROOT_AT_START, ROOT_IN_TEXT
from jupyter_spawnsafe.translate.context import Context

SHELL_CALL = re.compile(r"os\.(system|popen)|subprocess\.\w+|shlex\.split|system|getoutput|check_(call|output)")
_MESSAGE_CALL = re.compile(r"print|(.*\.)?(info|debug|warn|warning|error|exception|\w+Error|Exception)")
# Before a path that is part of a setting, an address or a command, rather than of a sentence.
_BEFORE_A_PATH = re.compile(r"""([=:"'/(\[]|\w: |= |\s--?[\w-]+ |\\n|\n)\Z""")
_COMMAND = re.compile(r"\s*(cat|cd|cp|curl|ffmpeg|find|git|ls|mkdir|mv|python3?|rm|tar|unzip|wget|zip) ")


def rebase_strings(context: Context) -> None:
    code = context.skeleton.code
    if "/content" not in code and "/kaggle" not in code:
        return
    parents: dict[ast.AST, ast.AST] = {}
    for node, parent in context.editor.remaining(context.skeleton.tree):
        parents[node] = parent
        is_string = isinstance(node, ast.JoinedStr) or string_value(node) is not None
        if isinstance(node, ast.expr) and is_string and _may_be_a_path(node, parent) and _has_root(node):
            _rebase(node, parent, parents[parent], context)


def _has_root(node: ast.expr) -> bool:
    texts = (string_value(part) or "" for part in (node.values if isinstance(node, ast.JoinedStr) else [node]))
    return any("/content" in text or "/kaggle" in text for text in texts)


def _may_be_a_path(node: ast.expr, parent: ast.AST) -> bool:
    """False for documentation, for a part of a larger literal, and for asking whether this is Colab."""
    if isinstance(parent, (ast.Expr, ast.JoinedStr, ast.MatchValue, ast.MatchMapping)):
        return False
    if isinstance(parent, ast.FormattedValue) and parent.format_spec is node:
        return False
    is_bare_root = ROOT_AT_START.fullmatch((string_value(node) or "").rstrip("/"))
    match parent:
        case ast.Call(func=ast.Attribute(attr="startswith" | "endswith")) if is_bare_root:
            return False
        case ast.Compare(left=left, ops=[ast.In() | ast.NotIn()]) if is_bare_root and left is node:
            return False
        case ast.Call(func=ast.Attribute(attr="route" | "post" | "put" | "delete" | "urljoin")):
            return False
    return True


def _is_a_suffix(node: ast.expr, parent: ast.AST) -> bool:
    """Whether the string goes on the end of something, as in `site + "/content/x"`."""
    match parent:
        case ast.BinOp(left=left, op=ast.Add(), right=right) if right is node:
            before = string_value(left.right if isinstance(left, ast.BinOp) else left)
            return not (before and before[-1] in " =")
        case ast.AugAssign(op=ast.Add()):
            return True
    return False


def _rebase(node: ast.expr, parent: ast.AST, grandparent: ast.AST, context: Context) -> None:
    call = grandparent if isinstance(parent, (ast.keyword, ast.BinOp)) else parent
    callee = dotted(call.func) if isinstance(call, ast.Call) else ""
    editor = context.editor
    start, source = editor.span(node)[0], editor.source(node)
    tokens = list(strings(source))
    # Before Python 3.12, a node inside an f-string may have a wrong position.
    if not tokens or tokens[0].start or tokens[-1].end != len(source) or not _is_same(source, node):
        context.note("manual", "this path under /content or /kaggle was not rebased", node)
        return
    is_command = bool(SHELL_CALL.fullmatch(callee) or _COMMAND.match(source, tokens[0].body))
    is_message = bool(_MESSAGE_CALL.fullmatch(callee))
    before = "x" if _is_a_suffix(node, parent) else ""
    for token in tokens:
        body = _masked_body(source, token)
        found = []
        for match in ROOT_IN_TEXT.finditer(before + body.replace("\\n", " \n")):
            at = match.start() - len(before)
            lead = (before + body[max(at - 40, 0) : at])[-40:]
            is_whole = not lead and bool(ROOT_AT_START.match(body) or is_command)
            if at >= 0 and (is_whole or (lead and not is_message and (is_command or _BEFORE_A_PATH.search(lead)))):
                found.append((token.body + at, token.body + at + len(match[0])))
        if found:
            _insert_root(source, token, found, start, context.root(node), context)
        before = (before + body)[-2:]


def _is_same(source: str, node: ast.expr) -> bool:
    try:
        return ast.dump(ast.parse(f"({source})", mode="eval").body) == ast.dump(node)
    except SyntaxError:
        return False


def _masked_body(source: str, token: StringToken) -> str:
    """The text between the quotes, with letters in the place of its fields."""
    quotes = token.body - token.start - len(token.prefix)
    body = list(source[token.body : token.end - quotes])
    for start, end in token.fields:
        body[start - token.body : end - token.body] = "x" * (end - start)
    return "".join(body)


def _insert_root(
    source: str, token: StringToken, spans: list[tuple[int, int]], offset: int, root: str, context: Context
) -> None:
    edits = [(start, end, f"{{{root}}}") for start, end in spans]
    is_formatted, is_raw = "f" in token.prefix.lower(), "r" in token.prefix.lower()
    if not is_formatted and spans == [(token.body, token.end - 1)] and len(source) == token.end - token.start:
        edits = [(token.start, token.end, root)]
    elif not is_formatted:
        edits.append((token.start, token.start + len(token.prefix), "rf" if is_raw else "f"))
        braces = re.compile(r"([{}])" if is_raw else r"\\N\{[^}]*\}|\\\\|([{}])").finditer(
            source, token.body, token.end
        )
        edits += [(match.start(), match.end(), match[1] * 2) for match in braces if match[1]]
    for start, end, text in edits:
        # `in"/content"` needs a space before a name or a prefix.
        touches = start == token.start and context.editor.text[offset + start - 1 : offset + start].isalnum()
        follows = end == token.end and context.editor.text[offset + end : offset + end + 1].isalnum()
        context.editor.replace_span(offset + start, offset + end, " " * touches + text + " " * follows)
