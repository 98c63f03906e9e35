"""`jupyter spawnsafe run`."""

from __future__ import annotations

import ast
import atexit
import io
import linecache
import multiprocessing
import os
import shutil
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.frontends.terminal import CommandError, say
from jupyter_spawnsafe.runner.as_main import become_main, execute
from jupyter_spawnsafe.runner.steps import Step, reducer_options, steps
from jupyter_spawnsafe.runtime import sources, switch
from jupyter_spawnsafe.runtime.errors import SpawnSafeError
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

_OUR_OPTIONS = {"--bare", "--method", "--start-method", "--saves", "--preload"}
_Sources = list[tuple[str, str | bytes | ast.Module]]


def main(options: Namespace) -> int:
    path, arguments = _file_and_arguments(options.words)
    if options.method not in multiprocessing.get_all_start_methods():
        raise CommandError(f"this platform has no `{options.method}` start method")
    if options.bare and (options.saves or options.preload or options.exclude):
        raise CommandError("--saves, --preload and --exclude are options of the reducers, which --bare leaves out")
    translation = translate(read_path(path))
    program = steps(translation)
    for note in translation.notes:
        if note.kind in ("disarmed", "untranslated"):
            say(f"{path}: {note.place}: {note.message}", "warning")

    file, folder = None, Path(os.path.abspath(path)).parent
    if translation.document.kind == "script":
        file, code = _as_script(path, translation, program, options.bare)
    else:
        code = _as_cells(translation.document, program)
        os.chdir(folder)  # As Jupyter does.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # Or what workers print would overtake it in a pipe.
    namespace = become_main(options.method, [str(path), *arguments], folder, file)
    _enable_reducers(translation, options)
    return execute(code, namespace)


def _file_and_arguments(words: list[str]) -> tuple[Path, list[str]]:
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise CommandError("name the notebook or script to run (see `jupyter spawnsafe run --help`)")
    file, *arguments = words
    if arguments[:1] == ["--"]:
        return Path(file), arguments[1:]
    for word in sorted(_OUR_OPTIONS.intersection(argument.partition("=")[0] for argument in arguments)):
        say(f"{word} is passed to {file}; put it before the file's name if it is meant for `run`", "warning")
    return Path(file), arguments


def _enable_reducers(translation: Translation, options: Namespace) -> None:
    own = reducer_options(translation)
    if options.bare and own is None:
        return
    if options.bare:
        say("the notebook turns the reducers on itself, with `%spawnsafe on`", "warning")
    own = own or {}
    try:
        switch.enable(
            saves=options.saves or own.get("saves", False),
            preload=options.preload or own.get("preload", False),
            exclude=[*options.exclude, *own.get("exclude", ())],
        )
    except SpawnSafeError as error:
        raise CommandError(error) from None


def _as_script(path: Path, translation: Translation, program: list[Step], bare: bool) -> tuple[Path, _Sources]:
    """The file that a stock worker would import, and the code to run."""
    if not translation.helpers and all(step.cell is None or step.code == step.cell.text for step in program):
        text = path.read_bytes()
        if b"\0" not in text:  # Python itself cannot read UTF-16.
            return path, [(os.path.abspath(path), text)]
    code = _as_cells(translation.document, program)
    if not bare:
        return path, code
    # Stock workers import the file again, and must not meet what the translation disarmed.
    copy = Path(tempfile.mkdtemp(prefix="spawnsafe-"), path.name)
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    flat = "\n".join(step.code for step in program)
    futures = [line for line in flat.split("\n") if line.startswith("from __future__ import annotations")]
    rest = [line for line in flat.split("\n") if line not in futures]
    copy.write_text("\n".join([*futures, *rest]), "utf-8-sig")
    return copy, code


@deep_stack
def _as_cells(document: Document, program: list[Step]) -> _Sources:
    """Each step under a name of its own, numbered so that tracebacks show the lines as they were typed."""
    code: _Sources = []
    shown: dict[str, tuple[str, str]] = {}
    for step in program:
        name = f"{document.name}:{step.label}"
        tree, text = ast.parse(step.code), step.code
        if step.cell is not None:
            text = "\n" * (step.cell.first_line - 1) + step.cell.text
            _renumber(tree, step)
        shown[name] = (step.label, text)
        linecache.cache[name] = (len(text), None, [f"{line}\n" for line in text.split("\n")], name)
        code.append((name, tree))
    sources.name_cells(shown.get)
    return code


def _renumber(tree: ast.Module, step: Step) -> None:
    for node in ast.walk(tree):
        position = vars(node)
        if "end_lineno" in position:
            first, last = step.lines[position["lineno"] - 1], step.lines[position["end_lineno"] - 1]
            position.update(lineno=first, end_lineno=max(first, last))
            if last <= first:  # Several lines of the translation may come from one typed line.
                position["end_col_offset"] = max(position["col_offset"], position["end_col_offset"])
