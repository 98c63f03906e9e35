"""`jupyter spawnsafe export`."""

from __future__ import annotations

import difflib
import os
import sys
from argparse import Namespace
from pathlib import Path

from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.export.script import ExportError, Script, export_document
from jupyter_spawnsafe.export.write.shadowing import shadow_warning
from jupyter_spawnsafe.frontends import inputs
from jupyter_spawnsafe.frontends.save_script import (
    WriteError,
    earlier_export,
    existing_script,
    why_not_replaceable,
    write_bundle,
    write_script,
)
from jupyter_spawnsafe.frontends.settings import SettingsFinder
from jupyter_spawnsafe.frontends.terminal import CommandError, say, wants_colour, write_code
from jupyter_spawnsafe.translate.exported import BUNDLE_NAME

_DIFF_COLOURS = {"+": "32", "-": "31", "@": "36"}


def main(options: Namespace) -> int:
    finder = SettingsFinder(options.config)
    arguments = list(dict.fromkeys(inputs.expand(options.paths)))
    targets = [_target(argument, options) for argument in arguments]
    destinations = {target and os.path.abspath(target) for target in targets}
    if len(destinations) < len(targets):
        raise CommandError("several inputs would be written to one place; export them apart, or give -o a folder")
    if options.bundle and None in targets and not options.diff:
        raise CommandError("--bundle writes a file beside the script, so give -o a file or a folder")
    if options.check and None in targets:
        raise CommandError("--check compares with a script, so give -o a file or a folder")
    status = 0
    for argument, target in zip(arguments, targets, strict=True):
        try:
            status = max(status, _export(argument, target, options, finder))
        except (CommandError, SourceError, WriteError) as error:
            say(error, "error")
            status = 2
    return status


def export_or_refuse(
    document: Document, options: Namespace, finder: SettingsFinder, *, bundle: bool = False, earlier: str | None = None
) -> Script:
    """Export by the strategy of the options or the settings, and show the warnings or the blockers."""
    strategy = options.strategy or finder.for_folder(document.folder or Path()).strategy
    try:
        script = export_document(document, strategy, bundle=bundle, earlier=earlier)
    except ExportError as error:
        blockers = [f"  {blocker}" for blocker in error.blockers]
        raise CommandError(f"{document.name}: {error.headline}", *blockers) from None
    for warning in script.warnings:
        say(f"{document.name}: {warning}", "warning")
    return script


def _target(argument: str, options: Namespace) -> Path | None:
    """Where the script goes. None is standard output."""
    if options.output == "-" or (argument == inputs.STDIN and options.output is None):
        return None
    source = Path(argument)
    if argument == inputs.STDIN:
        source = Path(options.stdin_filename or "stdin")
    beside = _script_beside(source)
    if options.output is None:
        return beside
    if os.path.isdir(options.output) or options.output.endswith(("/", os.sep)):
        return Path(options.output, beside.name)
    return Path(options.output)


def _script_beside(source: Path) -> Path:
    ending = "_spawnsafe.py" if source.suffix.lower() == ".py" else ".py"
    return source.parent / f"{source.stem}{ending}"


def _export(argument: str, target: Path | None, options: Namespace, finder: SettingsFinder) -> int:
    """Return the exit status."""
    if argument == inputs.STDIN:
        source = Path(options.stdin_filename or os.devnull)
        document = inputs.read_stdin(options.stdin_filename)
    else:
        source = Path(argument)
        document = read_path(source)
    earlier = earlier_export(target, _script_beside(source))
    script = export_or_refuse(document, options, finder, bundle=options.bundle, earlier=earlier)

    present = None
    bundle = None
    if target is not None:
        present = existing_script(target, source=source)
        warning = shadow_warning(script.text, target)
        if warning:
            say(warning, "warning")
        if options.bundle and not script.standalone:
            bundle = Path(os.path.realpath(target) if target.is_symlink() else target).with_name(BUNDLE_NAME)

    if present == script.text:
        say(f"{target} is up to date.")
    elif options.diff and present is not None:
        _show_diff(present, script.text, str(target), str(target))
    elif options.diff:
        _show_diff(_typed_code(document), script.text, document.name, str(target or "<stdout>"))
    elif target is None:
        write_code(script.text)
    elif not options.check:
        write_script(script.text, target, source=source, force=options.force)
        needs = "stands alone" if script.standalone else "needs jupyter-spawnsafe to run"
        say(f"Wrote {target}, which {'uses the reducers' if bundle else needs}.")

    if options.check:
        return _check(script.text, present, target, bundle)
    if bundle and not options.diff:
        write_bundle(bundle, force=options.force)
        say(f"The reducers are in {bundle}; keep it beside the script.")
    return 0


def _check(text: str, present: str | None, target: Path | None, bundle: Path | None) -> int:
    """Say what is missing or stale, and return the exit status."""
    if present is None:
        say(f"{target} is missing.")
    elif present != text:
        reason = why_not_replaceable(present, text)
        say(f"{target} {reason or 'is stale: export it again'}.")
    elif bundle and not bundle.is_file():
        say(f"{bundle} is missing.")
    else:
        return 0
    return 1


def _typed_code(document: Document) -> str:
    gap = "\n" if document.kind == "script" else "\n\n"
    return gap.join(cell.text for cell in document.cells if cell.kind == "code" and cell.text)


def _show_diff(before: str, after: str, before_name: str, after_name: str) -> None:
    old, new = (text.removesuffix("\n").split("\n") for text in (before, after))
    lines = list(difflib.unified_diff(old, new, before_name, after_name, lineterm=""))
    if wants_colour(sys.stdout):
        lines = [f"\x1b[{_DIFF_COLOURS.get(line[0], '0')}m{line}\x1b[0m" for line in lines]
    write_code("".join(f"{line}\n" for line in lines))
