"""`%%writefile`, `%%bash` and `%%capture`."""

from __future__ import annotations

import ast
import keyword
import re

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.translate.colab.locations import locate
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.ipython.fields import FIELD, Untranslatable
from jupyter_spawnsafe.translate.ipython.skeleton import Magic
from jupyter_spawnsafe.translate.result import PlainCell, WrittenFile
from jupyter_spawnsafe.translate.shell.commands import sort_arguments
from jupyter_spawnsafe.translate.shell.lines import guarded, interpreter, shell_script

_WORD = regex(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_CAPTURE_OPTIONS = {"--no-stdout": "stdout=False", "--no-stderr": "stderr=False", "--no-display": "displays=False"}
_PROGRAMS = {"%%script": "", "%%shell": "bash"}
"""For the magics that are not named for their program."""
_SCRIPT_OPTION = regex(r"(?:^|\s)--(?:(out|err|proc)[ =]+(\S+)|(bg|no-raise-error|raise-error|ignore-errors)\b)")


def writefile(magic: Magic, target: str, context: Context) -> list[str]:
    options, paths = sort_arguments(_WORD.findall(context.expand(magic.arguments)))
    if len(paths) != 1 or any(option not in ("-a", "--append") for option, _ in options):
        raise Untranslatable("it does not name one file")
    path = re.sub(r"""^(["'])(.*)\1$""", r"\2", paths[0])
    known = context.resolve(path)
    if locate(context.draft.folder, known) == "outside":
        return context.set_aside("disarmed", "it writes outside the working folder", magic.source)
    is_module = known.endswith(".py")
    if is_module and not FIELD.search(known):
        _record_module(known.replace("\\", "/"), magic, bool(options), context)
    arguments = [context.string(path), context.fields.block_code(context.rebase(magic.text))]
    if options:
        arguments.append("append=True")
    return [f"{context.helper('write_file')}({', '.join(arguments)})"]


def _record_module(path: str, magic: Magic, appends: bool, context: Context) -> None:
    """Note the whole text that a Python file has after this cell, for the analysis to read."""
    draft = context.draft
    code = magic.text.removesuffix("\n")
    typed_lines = [line.typed for line in magic.body] or [magic.typed]
    versions = [file.module for file in draft.written if file.path == path]
    if appends and versions:
        code = f"{versions[-1].code}\n{code}"
        typed_lines = [magic.typed] * len(versions[-1].lines) + typed_lines
    try:
        tree = parse(code)
    except SyntaxError as error:
        context.note("manual", f"the file that this writes does not parse: {error.msg}")
        return
    if re.search(r"^\s*(from|import) google\.colab", magic.text, re.M):
        context.note("manual", "the file that this writes imports google.colab, and is not translated")
    del typed_lines[code.count("\n") + 1 :]
    module = PlainCell(draft.document.name, context.skeleton.cell, code, tree, tuple(typed_lines))
    draft.written.append(WrittenFile(path, context.index, module))


def script(magic: Magic, target: str, context: Context) -> list[str]:
    """Translate `%%bash`, `%%script` and their like, which feed their cell to a program."""
    arguments = context.expand(magic.arguments)
    options = {match[1] or match[3]: match[2] for match in _SCRIPT_OPTION.finditer(arguments)}
    named_program = _PROGRAMS.get(magic.name, magic.name.removeprefix("%%"))
    own_arguments = _SCRIPT_OPTION.sub("", arguments).strip()
    program, _, program_arguments = f"{named_program} {own_arguments}".strip().partition(" ")
    variables = {f"std{stream}": options[stream] for stream in ("out", "err") if stream in options}
    if program in ("false", "true"):
        # The usual way to switch a cell off.
        return [comment(magic.source)]
    if "bg" in options:
        raise Untranslatable("it starts a background process")
    if not program or not all(map(_is_a_name, variables.values())):
        raise Untranslatable("its arguments are not understood")

    checks_status = "no-raise-error" not in options and "ignore-errors" not in options
    if program.rpartition("/")[2] not in ("sh", "bash", "zsh"):
        if program != "echo":
            context.record([FileAccess("unknown", program)])
        text_code = context.fields.block_code(context.rebase(magic.text))
        return [_run_program(program, program_arguments, text_code, variables, checks_status, context)]
    first_line = magic.body[0].typed if magic.body else magic.typed
    comments, script_code, found = shell_script(magic.text, first_line, context)
    if script_code is None:
        return [*comments, *(f'{name} = ""' for name in variables.values())]
    call = _run_program(program, program_arguments, script_code, variables, checks_status, context)
    return [*comments, *guarded(call, found, context)]


def _is_a_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def _run_program(
    program: str, arguments: str, text_code: str, variables: dict[str, str], checks_status: bool, context: Context
) -> str:
    """The statement that runs a program. `variables` names the variable that takes each stream, if one does."""
    if program in ("python", "python3"):
        program = interpreter(context)
    elif program != "echo" and not FIELD.search(program):
        context.draft.programs.add(program)
    parts = [context.string(f"{program} {arguments}".strip()), text_code]
    if not checks_status:
        parts.append("check=False")
    if variables:
        parts.append(f'keep="{" ".join(variables)}"')
    call = f"{context.helper('run_program')}({', '.join(parts)})"
    if not variables:
        return call
    targets = ", ".join(variables.values())
    if len(variables) == 1:
        [stream] = variables
        return f"{targets} = {call}.{stream}"
    return f'{targets} = {context.module("operator")}.attrgetter("stdout", "stderr")({call})'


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
