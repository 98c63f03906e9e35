"""`jupyter spawnsafe run`."""

from __future__ import annotations

import multiprocessing
from argparse import Namespace
from pathlib import Path

from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.frontends.terminal import CommandError, say
from jupyter_spawnsafe.options import ReducerOptions
from jupyter_spawnsafe.runner.run_document import run_document, run_module
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.steps import steps
from jupyter_spawnsafe.translate.translator import translate

_OUR_OPTIONS = {"--bare", "--method", "--start-method", "--saves", "--preload", "--no-preload"}


def main(options: Namespace) -> int:
    name, arguments = _name_and_arguments(options.words)
    if options.method not in multiprocessing.get_all_start_methods():
        raise CommandError(f"this platform has no `{options.method}` start method")
    if options.bare and (options.saves or options.preload or options.exclude):
        raise CommandError("--saves, --preload and --exclude are options of the reducers, which --bare leaves out")
    try:
        if options.is_module:
            return run_module(name, arguments, options.method, _reducers(None, options))
        path = Path(name)
        translation = translate(read_path(path))
        program = steps(translation)
        for note in translation.notes:
            if note.kind in ("disarmed", "untranslated"):
                say(f"{path}: {note.place}: {note.message}", "warning")
        if translation.root and translation.root.own_folder:
            place, reason = translation.root.reasons[0]
            say(f"{path}: {place}: {reason}, so its root is {translation.root.own_folder} unless CONTENT_ROOT is set.")
        reducers = _reducers(translation.reducer_options, options)
        return run_document(translation, program, [str(path), *arguments], options.method, reducers)
    except RunError as error:
        raise CommandError(*error.args) from None


def _name_and_arguments(words: list[str]) -> tuple[str, list[str]]:
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        raise CommandError("name the notebook, script or module to run (see `jupyter spawnsafe run --help`)")
    file, *arguments = words
    if arguments[:1] == ["--"]:
        return file, arguments[1:]
    flags = {argument.partition("=")[0] for argument in arguments}
    for flag in sorted(flags & _OUR_OPTIONS):
        say(f"{flag} is passed to {file}; put it before the file's name if it is meant for `run`", "warning")
    return file, arguments


def _reducers(in_notebook: ReducerOptions | None, options: Namespace) -> ReducerOptions | None:
    """The command's options together with those of the notebook's own `%spawnsafe on`. None leaves the reducers off."""
    if options.bare and in_notebook is None:
        return None
    if options.bare:
        say("the notebook turns the reducers on itself, with `%spawnsafe on`", "warning")
    own = in_notebook or ReducerOptions()
    given = ReducerOptions.from_arguments(options)
    return ReducerOptions(
        saves=given.saves or own.saves,
        preload=own.preload if given.preload is None else given.preload,
        exclude=(*given.exclude, *own.exclude),
    )
