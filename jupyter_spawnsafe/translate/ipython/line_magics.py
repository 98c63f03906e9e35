"""The table of magics, and the Python that each one becomes."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from jupyter_spawnsafe.options import OptionsError, ReducerOptions, split_words
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.syntax.tree import all_statements
from jupyter_spawnsafe.translate.colab.locations import follow
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.ipython import cell_magics
from jupyter_spawnsafe.translate.ipython.fields import FIELD, Untranslatable
from jupyter_spawnsafe.translate.ipython.skeleton import PLACEHOLDER, Magic
from jupyter_spawnsafe.translate.shell.commands import sort_arguments
from jupyter_spawnsafe.translate.shell.lex import lex
from jupyter_spawnsafe.translate.shell.lines import python_comments, shell_line

Translator = Callable[[Magic, str, Context], list[str]]
"""Takes a magic and the target that its value is assigned to, such as `x = `. Returns statements and comments."""

_QUOTED_OR_OPERATOR = regex(r"""('[^']*'|"[^"]*"|\\\W)|[();&|<>`\\]""")


def translate_magics(context: Context) -> None:
    editor = context.editor
    captures = []
    for statement in all_statements(context.skeleton.tree):
        call = getattr(statement, "value", None)
        if isinstance(statement, ast.With):
            call = statement.items[0].context_expr
        magic = _magic_at(call, context)
        if not call or not magic:
            continue
        context.enter(statement)
        if isinstance(statement, ast.With):
            captures.append((statement, magic))
            continue
        target = editor.text[editor.span(statement)[0] : editor.span(call)[0]]
        try:
            parts = MAGICS.get(magic.name, _unknown)(magic, target, context)
        except Untranslatable as reason:
            parts = context.set_aside("untranslated", str(reason), magic.source)
        editor.replace_statement(statement, parts)
    for statement, magic in captures:
        cell_magics.capture(statement, magic, context)


def _magic_at(node: ast.AST | None, context: Context) -> Magic | None:
    match node:
        case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=int(number))]) if name == PLACEHOLDER:
            return context.skeleton.magics[number] if number < len(context.skeleton.magics) else None
    return None


def _unknown(magic: Magic, target: str, context: Context) -> list[str]:
    if magic.name == "misplaced":
        raise Untranslatable("a cell magic works only at the top of its cell")
    raise Untranslatable(f"{magic.name[:40]} has no equivalent in a script")


def _notebook_only(magic: Magic, target: str, context: Context) -> list[str]:
    if target:
        return _unknown(magic, target, context)
    return [comment(magic.source)]


def _assign_none(target: str) -> list[str]:
    """The statement that a magic without a value needs if it is assigned to something."""
    return [f"{target}None"] if target else []


def _shell(magic: Magic, target: str, context: Context) -> list[str]:
    # What the last line of a cell shows is not printed, so the output of a bare `!!` goes nowhere.
    if not target and magic.name != "!":
        target = f"{context.draft.names.fresh('_output')} = "
    return shell_line(magic.arguments or magic.text, magic.source, target, context)


def _alias(command: str) -> Translator:
    def translate(magic: Magic, target: str, context: Context) -> list[str]:
        parts = shell_line(f"{command} {magic.arguments}".strip(), magic.source, "", context)
        return [*parts, *_assign_none(target)]

    return translate


def _start_timer(magic: Magic, target: str, context: Context) -> list[str]:
    return [f"{context.draft.names.fresh(magic.arguments)} = {context.module('time')}.perf_counter()"]


def _stop_timer(magic: Magic, target: str, context: Context) -> list[str]:
    elapsed = f"{context.module('time')}.perf_counter() - {context.draft.names.fresh(magic.arguments)}"
    return [f'{context.builtin("print")}(f"Wall time: {{{elapsed}:.3f}} s")']


def _words(magic: Magic, context: Context) -> tuple[list[str], list[str]]:
    """A magic's arguments as a shell would split them, and its comment."""
    # No shell reads them, so operators are plain text, and so is the backslash of a Windows path.
    escaped = _QUOTED_OR_OPERATOR.sub(lambda match: match[1] or f"\\{match[0]}", context.expand(magic.arguments))
    lexed = lex(escaped)
    commands = [command for pipeline in lexed.pipelines for command in pipeline.commands]
    words = [word.value for command in commands for word in command.words]
    return words, python_comments(lexed)


def _cd(magic: Magic, target: str, context: Context) -> list[str]:
    words, comments = _words(magic, context)
    path = " ".join(word for word in words if word != "-q") or "~"
    known = context.resolve(path)
    is_certain = context.always_runs and not FIELD.search(known) and not known.startswith("-")
    context.record([FileAccess("enter", known, context.draft.folder)])
    context.draft.folder = follow(context.draft.folder, known) if is_certain else None
    if re.match(r"-.", path):
        raise Untranslatable("a script has no bookmarks and no history of folders")
    arguments = [context.string(path)]
    if "-q" in words:
        arguments.append("quiet=True")
    return [*comments, f"{target}{context.helper('change_folder')}({', '.join(arguments)})"]


def _pwd(magic: Magic, target: str, context: Context) -> list[str]:
    if not target:
        return [comment(magic.source)]
    return [f"{target}{context.module('os')}.getcwd()"]


def _env(magic: Magic, target: str, context: Context) -> list[str]:
    text = context.expand(magic.arguments)
    name, separator, value = text.partition("=" if "=" in text else " ")
    name, value = name.strip(), value.strip()
    if not separator and not target:
        return [comment(magic.source)]
    if len(name.split()) > 1 or (separator and not name):
        raise Untranslatable("it does not name one variable")
    environment = f"{context.module('os')}.environ"
    if not name:
        return [f"{target}{environment}.copy()"]
    variable = f"{environment}[{context.string(name)}]"
    if not separator:
        return [target + variable]
    shown = f"{context.string(f'env: {name}=')} + {variable}"
    return [f"{variable} = {context.string(value)}", f"{target}{context.builtin('print')}({shown})"]


def _run(magic: Magic, target: str, context: Context) -> list[str]:
    words, comments = _words(magic, context)
    first = next((index for index, word in enumerate(words) if not word.startswith("-")), len(words))
    options = {option for option, _ in sort_arguments(words[:first])[0]}
    if first == len(words) or options - {"-i", "-n", "-e", "-t", "-G"}:
        raise Untranslatable("only `%run FILE`, with -i or -n, has an equivalent in a script")
    if words[first].endswith((".ipynb", ".ipy")):
        raise Untranslatable("it runs another notebook; export that one too, and import it")
    context.draft.runs_files = True
    script = context.resolve(words[first]).removesuffix(".py") + ".py"
    context.record([FileAccess("run", script, context.draft.folder)])
    arguments = [*map(context.string, words[first:])]
    if "-n" in options:
        module_name = words[first].rpartition("/")[2].removesuffix(".py")
        arguments.append(f"name={context.string(module_name)}")
    namespace = f"{context.builtin('globals')}()"
    if "-i" in options:
        arguments.append(f"shared={namespace}")
    return [*comments, f"{target}{namespace}.update({context.helper('run_python_file')}({', '.join(arguments)}))"]


def _pylab(magic: Magic, target: str, context: Context) -> list[str]:
    if not context.always_runs:
        return _unknown(magic, target, context)
    star = [] if "--no-import-all" in magic.arguments else ["from pylab import *"]
    return [*star, "import matplotlib", "import matplotlib.pyplot as plt", "import numpy", "import numpy as np"]


def _spawnsafe(magic: Magic, target: str, context: Context) -> list[str]:
    words = split_words(magic.arguments)
    if words[:1] == ["on"] and not {"--help", "-h"} & set(words):
        try:
            context.draft.reducer_options = ReducerOptions.parse(words[1:])
        except OptionsError as error:
            raise Untranslatable(str(error)) from None
    return [comment(magic.source), *_assign_none(target)]


_NOTEBOOK_ONLY = """
    ? %aimport %autoawait %autocall %automagic %autoreload %autosave %clear %colors %config %connect_info %debug %dhist
    %dirs %gui %hist %history %killbgscripts %load_ext %logstart %logstop %lsmagic %magic %matplotlib %pdb %pdef %pdoc
    %pfile %pinfo %pinfo2 %pprint %precision %psearch %psource %pycat %qtconsole %quickref %reload_ext %reset
    %spawncheck %tb %tensorboard %tensorflow_version %time %unload_ext %watermark %who %who_ls %whos %xmode
    %%HTML %%SVG %%html %%javascript %%js %%latex %%markdown %%svg
"""
_PROGRAMS = ("cat", "conda", "cp", "mamba", "micromamba", "mkdir", "mv", "pip", "pip3", "rm", "rmdir", "uv")
_INTERPRETERS = ("bash", "perl", "python", "python3", "ruby", "script", "sh", "shell")

MAGICS: dict[str, Translator] = {
    **dict.fromkeys(_NOTEBOOK_ONLY.split(), _notebook_only),
    **dict.fromkeys(("!", "!!", "%sx", "%system", "%%sx", "%%system", "%%!"), _shell),
    **{f"%{program}": _alias(program) for program in _PROGRAMS},
    **{f"%%{program}": cell_magics.script for program in _INTERPRETERS},
    "%ls": _alias("ls -F"),
    "%ll": _alias("ls -F -o"),
    "%shell": _alias(""),
    "%cd": _cd,
    "%pwd": _pwd,
    "%env": _env,
    "%set_env": _env,
    "%run": _run,
    "%pylab": _pylab,
    "%spawnsafe": _spawnsafe,
    "%%writefile": cell_magics.writefile,
    "%%file": cell_magics.writefile,
    # `%time` and `%%time` are these two, around their code.
    "start": _start_timer,
    "stop": _stop_timer,
}
