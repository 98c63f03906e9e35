"""`jupyter spawnsafe` and `python -m jupyter_spawnsafe`: the options, and what ends a command early."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from jupyter_spawnsafe.checker.garbage import collect_seldom
from jupyter_spawnsafe.documents.document import SourceError
from jupyter_spawnsafe.frontends.settings import SettingsError
from jupyter_spawnsafe.frontends.terminal import CommandError, never_fail_to_encode, say
from jupyter_spawnsafe.options import FORMATS, STRATEGIES, ReducerOptions, unknown

_COMMANDS = {
    "check": "report what will fail or differ under spawn, running nothing",
    "fix": "repair Python files in place, so that they work under spawn",
    "export": "write a notebook or script as a script that works under spawn",
    "run": "run an unchanged notebook, script or module with the reducers on",
    "verify": "run a notebook, script or module under fork and under spawn, and compare the results",
    "rule": "explain a rule, or list them all",
    "install": "switch the reducers on in every IPython and kernel of this environment",
    "uninstall": "take back what install did",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 no error, 1 errors found, 2 could not do the job."""
    never_fail_to_encode()
    options = _parse(list(sys.argv[1:] if argv is None else argv))
    if options.command in ("check", "fix", "export"):
        collect_seldom()
    try:
        status = _command(options.command)(options)
        if options.command != "run":  # There the stream is the user's, who may have closed it.
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except (CommandError, SettingsError, SourceError) as error:
        say(error, "error")
        return 2
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            say(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error, "error")
        # What could not be written would fail once more as the interpreter ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 2
    except Exception:
        import traceback

        traceback.print_exc()
        say("this is a fault in jupyter-spawnsafe; please report it with the traceback above", "error")
        return 2
    return status


def _command(name: str) -> Callable[[argparse.Namespace], int]:
    """Import only the chosen command, so that `check` starts fast."""
    match name:
        case "check":
            from jupyter_spawnsafe.frontends.commands.check import main
        case "fix":
            from jupyter_spawnsafe.frontends.commands.fix import main
        case "export":
            from jupyter_spawnsafe.frontends.commands.export import main
        case "run":
            from jupyter_spawnsafe.frontends.commands.run import main
        case "verify":
            from jupyter_spawnsafe.frontends.commands.verify import main
        case "install":
            from jupyter_spawnsafe.frontends.commands.install import install as main
        case "uninstall":
            from jupyter_spawnsafe.frontends.commands.install import uninstall as main
        case _:
            from jupyter_spawnsafe.frontends.commands.rule import main
    return main


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"{message} (see `{self.prog} --help`)", "error")
        sys.exit(2)

    def add_choice(self, *flags: str, among: Sequence[str], **keywords: Any) -> None:
        def choose(word: str) -> str:
            if word not in among:
                raise argparse.ArgumentTypeError(unknown("value", word, among))
            return word

        self.add_argument(*flags, type=choose, metavar=f"{{{','.join(among)}}}", **keywords)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("jupyter-spawnsafe", version("jupyter-spawnsafe"))
        parser.exit()


def _parse(arguments: list[str]) -> argparse.Namespace:
    top = _Parser(
        prog="jupyter spawnsafe",
        usage="%(prog)s COMMAND [options]",
        description="commands:\n" + "\n".join(f"  {name:11}{summary}" for name, summary in _COMMANDS.items()),
        epilog="exit status: 0 no error, 1 errors found, 2 could not do the job",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("-V", "--version", action=_Version, nargs=0, help="show the version and exit")
    if not arguments or arguments[0].startswith("-"):
        top.parse_args(arguments)
        top.print_help(sys.stderr)
        sys.exit(2)
    command, *rest = arguments
    if command not in _COMMANDS:
        top.error(unknown("command", command, _COMMANDS))
    parser = _Parser(prog=f"{top.prog} {command}", description=_COMMANDS[command], allow_abbrev=False)
    parser.set_defaults(command=command)
    _OPTIONS[command](parser)
    if command == "verify" and "--" in rest:
        split = rest.index("--")
        options = parser.parse_args(rest[:split])
        options.arguments = rest[split + 1 :]
        return options
    # Intermixed parsing lets options stand between files, but it loses `--` and cannot pass arguments on.
    return parser.parse_args(rest) if command == "run" or "--" in rest else parser.parse_intermixed_args(rest)


def _check(parser: _Parser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="notebooks, scripts and folders (default: .), or - for standard input")
    parser.add_choice("--format", "--output-format", among=FORMATS, help="the report's format (default: text)")
    _add_selection(parser)
    _add_stdin_name(parser)
    _add_config(parser)


def _fix(parser: _Parser) -> None:
    parser.set_defaults(stdin_filename=None)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Python files and folders; no other file is changed")
    parser.add_argument("--diff", action="store_true", help="write nothing; print a patch that `git apply` takes")
    _add_selection(parser)
    _add_config(parser)


def _add_selection(parser: _Parser) -> None:
    add = parser.add_argument
    add("--select", action="append", metavar="RULES", help="report only these rules, separated by commas")
    add("--ignore", action="append", default=[], metavar="RULES", help="leave these rules out")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="skip the files and folders that match")
    add("--force-exclude", action="store_true", help="apply the exclusions to files that are named, too")
    add("-j", "--jobs", type=_count, metavar="N", help="processes to use (default: one for each core)")


def _export(parser: _Parser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="FILE", help="notebooks and scripts, or - for standard input")
    add("-o", "--output", metavar="PATH", help="a file, a folder, or - for standard output (default: beside the input)")
    add("-f", "--force", action="store_true", help="replace a file that is not an untouched export")
    add("--check", action="store_true", help="write nothing; end with status 1 if the script is missing or stale")
    add("--diff", action="store_true", help="write nothing; compare with the existing script, or else with the input")
    add("--bundle", action="store_true", help="if the script uses the reducers, put them in one file beside it")
    _add_strategy(parser)
    _add_stdin_name(parser)
    _add_config(parser)


def _run(parser: _Parser) -> None:
    add = parser.add_argument
    parser.usage = "%(prog)s [options] (FILE | -m MODULE) [ARGUMENT ...]"
    add("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    _add_method(parser, "spawn", "forkserver", "fork")
    add("--bare", action="store_true", help="leave the reducers out, to see what a Mac or Windows user will")
    ReducerOptions.add_arguments(parser, has_operands=True)
    add("words", nargs=argparse.REMAINDER, metavar="FILE", help="what to run, then its own arguments")


def _verify(parser: _Parser) -> None:
    add = parser.add_argument
    parser.usage = "%(prog)s [options] (FILE | -m MODULE) [-- ARGUMENT ...]"
    parser.epilog = "This runs your code, more than once."
    parser.set_defaults(arguments=[])
    add("path", nargs="?", metavar="FILE", help="a notebook or a script, to compare with its export")
    add("-m", dest="module", metavar="MODULE", help="a module, to compare with itself under stock spawn")
    add("--bare", action="store_true", help="compare a script with itself under stock spawn, not with its export")
    add("--ignore", action="append", default=[], type=_pattern, metavar="REGEX", help="leave out lines that match")
    add("--ignore-file", action="append", default=[], metavar="PATTERN", help="leave out written files that match")
    add("--rtol", type=_tolerance, default=1e-6, metavar="X", help="relative tolerance of floats (default: 1e-6)")
    add("--atol", type=_tolerance, default=1e-12, metavar="X", help="absolute tolerance of floats (default: 1e-12)")
    add("--timeout", type=_seconds, default=600.0, metavar="SECONDS", help="time limit of each run (default: 600)")
    parser.add_choice(
        "--against",
        among=("fork", "saved"),
        help="a run under fork, or the saved outputs (default: fork, but saved on Windows and macOS)",
    )
    add("--in-place", action="store_true", help="run in the notebook's folder, not in a scratch copy of it")
    add("--copy", action="append", default=[], metavar="PATH", help="put this in the scratch copy too")
    add("--share", action="append", default=[], metavar="PATH", help="use this where it is, and let the runs change it")
    _add_method(parser, "spawn", "forkserver")
    _add_strategy(parser)
    _add_config(parser)


def _rule(parser: _Parser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a rule (default: list them all)")


def _install(parser: _Parser) -> None:
    parser.add_argument(
        "--user", action="store_true", help="for this user in any environment, not for this environment"
    )


_OPTIONS = {
    "check": _check,
    "fix": _fix,
    "export": _export,
    "run": _run,
    "verify": _verify,
    "rule": _rule,
    "install": _install,
    "uninstall": _install,
}


def _add_method(parser: _Parser, *methods: str) -> None:
    parser.add_choice("--method", "--start-method", among=methods, default="spawn", help="(default: spawn)")


def _add_strategy(parser: _Parser) -> None:
    parser.add_choice(
        "--strategy",
        among=STRATEGIES,
        help="hoist needs nothing of ours, cloudpickle uses the reducers (default: auto, which hoists where it can)",
    )


def _add_stdin_name(parser: _Parser) -> None:
    parser.add_argument("--stdin-filename", metavar="NAME", help="the path that standard input stands for")


def _add_config(parser: _Parser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="read [tool.spawnsafe] from this file")


def _count(word: str) -> int:
    if not word.isdecimal() or not int(word):
        raise argparse.ArgumentTypeError(f"`{word}` is not a whole number above 0")
    return int(word)


def _pattern(word: str) -> re.Pattern[str]:
    try:
        return re.compile(word)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"`{word}` is not a regular expression: {error}") from None


def _tolerance(word: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", word):
        raise argparse.ArgumentTypeError(f"`{word}` is not a number of 0 or more, such as 1e-4")
    return float(word)


def _seconds(word: str) -> float:
    if not word.replace(".", "", 1).isdecimal() or not float(word):
        raise argparse.ArgumentTypeError(f"`{word}` is not a number of seconds above 0")
    return float(word)
