"""The configuration of `logging`."""

from __future__ import annotations

import sys

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.ownership import HOST_PACKAGES, package_of
from jupyter_spawnsafe.runtime.errors import warn
from jupyter_spawnsafe.runtime.pickling import changes
from jupyter_spawnsafe.runtime.process.user_modules import is_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.changes import Change

    LoggerState = tuple[str | None, int, dict[str, object]]
    """The name, or None for the root; the level; the other attributes."""


def read_all() -> list[Change]:
    logging = sys.modules.get("logging")
    if logging is None:
        return []
    manager = logging.root.manager
    levels = (manager.disable, private.logging_level_names(logging), logging.getLogRecordFactory())
    found = [changes.setting("logging", "the levels of logging", _set_levels, levels)]
    by_package: dict[str, list[LoggerState]] = {}
    for logger in [logging.root, *list(manager.loggerDict.values())]:
        if not (isinstance(logger, logging.Logger) and _is_configured(logger)):
            continue
        # A library sets up its own loggers when it is imported, so ours come after that.
        package = logger.name.partition(".")[0]
        if package not in sys.modules or package == "__main__" or is_own(package):
            package = "logging"
        name = None if logger is logging.root else logger.name
        attributes = _attributes(logger, belongs_to_a_library=package != "logging")
        by_package.setdefault(package, []).append((name, logger.level, attributes))
    for package, loggers in by_package.items():
        found.append(changes.setting(package, "the loggers", _set_loggers, loggers))
    return found


def _is_configured(logger: Any) -> bool:
    return bool(logger.level or logger.handlers or logger.filters or logger.disabled or not logger.propagate)


def _attributes(logger: Any, *, belongs_to_a_library: bool) -> dict[str, object]:
    handlers = [handler for handler in logger.handlers if _packages(handler).isdisjoint(HOST_PACKAGES)]
    if belongs_to_a_library:  # Its own kind of handler is made again by its import.
        handlers = [handler if _is_stock(handler) else _describe(handler) for handler in handlers]
    return {"propagate": logger.propagate, "disabled": logger.disabled, "filters": logger.filters, "handlers": handlers}


def _is_stock(handler: Any) -> bool:
    return all(package in ("logging", "__main__", "builtins") or is_own(package) for package in _packages(handler))


def _describe(handler: Any) -> tuple[str, set[str], int]:
    return type(handler).__name__, _packages(handler), handler.level


def _packages(handler: Any) -> set[str]:
    """The packages of a handler, its formatter and its filters."""
    return {package_of(type(part)) for part in (handler, handler.formatter, *handler.filters)}


def _set_levels(logging: Any, levels: tuple[int, dict[int, str], Any]) -> None:
    disabled, names, factory = levels
    logging.disable(disabled)
    logging.setLogRecordFactory(factory)
    for level, name in names.items():
        logging.addLevelName(level, name)


def _set_loggers(package: object, loggers: list[LoggerState]) -> None:
    import logging

    for name, level, attributes in loggers:
        logger = logging.getLogger(name)
        handlers = _with_own_handlers(logger, attributes["handlers"])
        vars(logger).update(attributes, handlers=handlers)
        logger.setLevel(level)


def _with_own_handlers(logger: Any, sent: Any) -> list[Any]:
    """The parent's handlers, with this worker's own for each that came as only a description."""
    unused = [handler for handler in logger.handlers if not _is_stock(handler)]
    handlers = []
    for handler in sent:
        if type(handler) is not tuple:
            handlers.append(handler)
            continue
        kind, packages, level = handler
        own = next((each for each in unused if type(each).__name__ == kind), None)
        if own is not None:
            unused.remove(own)
            own.setLevel(level)
            handlers.append(own)
        elif logger.name.partition(".")[0] not in packages:  # Otherwise a module that is yet to be imported adds it.
            warn(f"this worker's logger {logger.name!r} lacks the parent's {kind}. Add it in an initializer.")
    return handlers
