"""Rebase /content and /kaggle in Python's strings."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.tokens import StringToken, strings
from jupyter_spawnsafe.syntax.tree import dotted, string_value
from jupyter_spawnsafe.translate.colab.locations import ROOT_AT_START, ROOT_IN_TEXT
from jupyter_spawnsafe.translate.context import Context

_SHELL_CALL = regex(r"os\.(system|popen)|subprocess\.\w+|shlex\.split|system|getoutput|check_(call|output)")
_MESSAGE_CALL = regex(r"print|(.*\.)?(info|debug|warn|warning|error|exception|\w+Error|Exception)")
# Before a path that is part of a setting, an address or a command, rather than of a sentence.
_BEFORE_A_PATH = regex(r"""([=:"'/(\[]|\w: |= |\s--?[\w-]+ |\\n|\n)\Z""")
_LEAD_LENGTH = 40
_BRACE = regex(r"([{}])")
_ESCAPE_OR_BRACE = regex(r"\\N\{[^}]*\}|\\\\|([{}])")
_COMMAND = regex(r"\s*(cat|cd|cp|curl|ffmpeg|find|git|ls|mkdir|mv|python3?|rm|tar|unzip|wget|zip) ")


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
    is_command = bool(_SHELL_CALL.fullmatch(callee) or _COMMAND.match(source, tokens[0].body))
    is_message = bool(_MESSAGE_CALL.fullmatch(callee))
    # The end of the text that comes before each of the literal's strings.
    before = "x" if _is_a_suffix(node, parent) else ""
    for token in tokens:
        body = _masked_body(source, token)
        spans = [
            (token.body + first, token.body + last) for first, last in _paths(before, body, is_command, is_message)
        ]
        if spans:
            _insert_root(source, token, spans, start, context.root(node), context)
        before = (before + body)[-2:]


def _paths(before: str, body: str, is_command: bool, is_message: bool) -> Iterator[tuple[int, int]]:
    """The spans of the root's name in a string's body, where it opens a path and is no word of a sentence."""
    for match in ROOT_IN_TEXT.finditer(before + body.replace("\\n", " \n")):
        start = match.start() - len(before)
        if start < 0:
            continue
        lead = (before + body[max(start - _LEAD_LENGTH, 0) : start])[-_LEAD_LENGTH:]
        if lead:
            is_path = not is_message and (is_command or bool(_BEFORE_A_PATH.search(lead)))
        else:
            is_path = is_command or bool(ROOT_AT_START.match(body))
        if is_path:
            yield start, start + len(match[0])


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
    """Put the root's constant in the place of the spans. The string becomes that name alone, or an f-string."""
    edits = [(start, end, f"{{{root}}}") for start, end in spans]
    is_formatted = "f" in token.prefix.lower()
    is_raw = "r" in token.prefix.lower()
    is_only_the_root = spans == [(token.body, token.end - 1)] and len(source) == token.end - token.start
    if not is_formatted and is_only_the_root:
        edits = [(token.start, token.end, root)]
    elif not is_formatted:
        edits.append((token.start, token.start + len(token.prefix), "rf" if is_raw else "f"))
        pattern = _BRACE if is_raw else _ESCAPE_OR_BRACE
        braces = [match for match in pattern.finditer(source, token.body, token.end) if match[1]]
        edits += [(brace.start(), brace.end(), brace[1] * 2) for brace in braces]
    code = context.editor.text
    for start, end, text in edits:
        # `in"/content"` needs a space before a name or a prefix.
        if start == token.start and code[offset + start - 1 : offset + start].isalnum():
            text = f" {text}"
        if end == token.end and code[offset + end : offset + end + 1].isalnum():
            text = f"{text} "
        context.editor.replace_span(offset + start, offset + end, text)
