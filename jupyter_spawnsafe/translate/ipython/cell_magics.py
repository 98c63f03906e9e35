"""`%%writefile`, `%%bash` and `%%capture`."""

from __future__ import annotations

import ast
import keyword
import re

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.translate.colab.locations import locate
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.ipython.fields import FIELD, Untranslatable
from jupyter_spawnsafe.translate.ipython.skeleton import Magic
from jupyter_spawnsafe.translate.result import PlainCell, WrittenFile
from jupyter_spawnsafe.translate.shell.commands import sort_arguments
from jupyter_spawnsafe.translate.shell.lines import guarded, interpreter, shell_script

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_CAPTURE_OPTIONS = {"--no-stdout": "stdout=False", "--no-stderr": "stderr=False", "--no-display": "displays=False"}
_SCRIPT_OPTION = re.compile(r"(?:^|\s)--(?:(out|err|proc)[ =]+(\S+)|(bg|no-raise-error|raise-error)\b)")


def writefile(magic: Magic, target: str, context: Context) -> list[str]:
    options, paths = sort_arguments(_WORD.findall(context.expand(magic.arguments)))
    if len(paths) != 1 or any(option not in ("-a", "--append") for option, _ in options):
        raise Untranslatable("it does not name one file")
    path = re.sub(r"""^(["'])(.*)\1$""", r"\2", paths[0])
    known = context.resolve(path)
    if locate(context.progress.folder, known) == "outside":
        return context.set_aside("disarmed", "it writes outside the working folder", magic.source)
    is_module = known.endswith(".py")
    if is_module and not FIELD.search(known):
        _record_module(known.replace("\\", "/"), magic, bool(options), context)
    arguments = [context.string(path), context.fields.block_code(context.rebase(magic.text))]
    call = f"{context.helper('write_file')}({', '.join(arguments + ['append=True'] * bool(options))})"
    return [call]


def _record_module(path: str, magic: Magic, appends: bool, context: Context) -> None:
    progress = context.progress
    code, lines = magic.text.removesuffix("\n"), [line.typed for line in magic.body] or [magic.typed]
    earlier = next((file.module for file in reversed(progress.written) if file.path == path), None) if appends else None
    if earlier:
        code, lines = f"{earlier.code}\n{code}", [magic.typed] * len(earlier.lines) + lines
    try:
        tree = parse(code)
    except SyntaxError as error:
        context.note("manual", f"the file that this writes does not parse: {error.msg}")
        return
    if re.search(r"^\s*(from|import) google\.colab", magic.text, re.M):
        context.note("manual", "the file that this writes imports google.colab, and is not translated")
    module = PlainCell(progress.document.name, context.skeleton.cell, code, tree, tuple(lines[: code.count("\n") + 1]))
    progress.written.append(WrittenFile(path, context.index, module))


def script(magic: Magic, target: str, context: Context) -> list[str]:
    arguments = context.expand(magic.arguments)
    options = {match[1] or match[3]: match[2] for match in _SCRIPT_OPTION.finditer(arguments)}
    program = {"%%script": "", "%%shell": "bash"}.get(magic.name, magic.name[2:])
    program, _, rest = f"{program} {_SCRIPT_OPTION.sub('', arguments).strip()}".strip().partition(" ")
    kept = {f"std{stream}": options[stream] for stream in ("out", "err") if stream in options}
    if program in ("false", "true"):
        # The usual way to switch a cell off.
        return [comment(magic.source)]
    if "bg" in options:
        raise Untranslatable("it starts a background process")
    if not program or not all(name.isidentifier() and not keyword.iskeyword(name) for name in kept.values()):
        raise Untranslatable("its arguments are not understood")
    comments: list[str] = []
    found = None
    if program.rpartition("/")[2] in ("sh", "bash", "zsh"):
        comments, text, found = shell_script(magic.text, magic.body[0].typed if magic.body else magic.typed, context)
        if text is None:
            return [*comments, *(f'{name} = ""' for name in kept.values())]
    else:
        text = context.fields.block_code(context.rebase(magic.text))
    if program in ("python", "python3"):
        program = interpreter(context)
    elif program != "echo" and not FIELD.search(program):
        context.progress.programs.add(program)
    extras = ["check=False"] * ("no-raise-error" in options) + ([f'keep="{" ".join(kept)}"'] if kept else [])
    command = context.string(f"{program} {rest}".strip())
    call = f"{context.helper('run_program')}({', '.join([command, text, *extras])})"
    if len(kept) == 1:
        call = "{1} = {2}.{0}".format(*next(iter(kept.items())), call)
    elif kept:
        call = f'{", ".join(kept.values())} = {context.module("operator")}.attrgetter("stdout", "stderr")({call})'
    return [*comments, *(guarded(call, found, context) if found else [call])]


def capture(statement: ast.With, magic: Magic, context: Context) -> None:
    """Complete the `with` that the skeleton has, once its body is translated."""
    editor, item = context.editor, statement.items[0]
    is_whole_cell = statement is context.skeleton.tree.body[0] and len(context.skeleton.tree.body) == 1
    if is_whole_cell and not item.optional_vars and all(map(editor.is_removed, statement.body)):
        context.is_all_comments = True
        editor.replace_span(editor.span(statement)[0], editor.span(item.context_expr)[1] + 1, comment(magic.name))
        return
    options = [keyword for option, keyword in _CAPTURE_OPTIONS.items() if option in magic.arguments]
    editor.replace(item.context_expr, f"{context.helper('capture_output')}({', '.join(options)})")
