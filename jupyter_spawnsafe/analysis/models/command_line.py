"""`argparse`, as far as needed to know an option's default, which may be a worker count."""

from __future__ import annotations

from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import UNKNOWN, Arguments, Site, Values, instances, strings, union


def parser_method(run: Interpreter, parsers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    """The result of `add_argument` or `parse_args`. Nothing, for any other method."""
    run.impure(site)
    if name == "add_argument":
        return _add_argument(run, parsers, arguments)
    if name == "parse_args":
        return _parse_args(run, parsers, arguments, site)
    return ()


def _add_argument(run: Interpreter, parsers: Values, arguments: Arguments) -> Values:
    flags = strings(union(*arguments.positional))
    if not flags:
        return ()
    spellings = strings(arguments.keywords.get("dest", ())) or [max(flags, key=len)]
    option = spellings[0].lstrip("-").replace("-", "_")
    for parser in instances(parsers):
        run.heap.write(parser.items, option, arguments.keywords.get("default", UNKNOWN))
    return UNKNOWN


def _parse_args(run: Interpreter, parsers: Values, arguments: Arguments, site: Site) -> Values:
    options = run.new(site, "types.Namespace")
    run.escape(arguments.at(1, "namespace"), site)
    only_defaults = run.containers.exact(arguments.at(0, "args")) == []
    for parser in instances(parsers):
        for option, values in parser.items.items():
            if strings(values):  # A default that is text goes through the option's `type`.
                values = UNKNOWN
            elif not only_defaults:
                values = union(values, UNKNOWN)
            run.heap.write(options.attrs, option, values)
    return (options,)
