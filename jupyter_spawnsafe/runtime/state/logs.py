"""The configuration of `logging`."""

from __future__ import annotations

import sys

from jupyter_spawnsafe.runtime import internals
from jupyter_spawnsafe.runtime.state import originals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.state.originals import Change

_FRONT_ENDS = ("IPython", "ipykernel", "traitlets", "tornado", "_pytest")


def changes() -> list[Change]:
    logging = sys.modules.get("logging")
    if logging is None:
        return []
    manager = logging.root.manager
    whole = (manager.disable, internals.logging_level_names(logging), logging.getLogRecordFactory())
    found = [originals.setting("logging", "the levels of logging", _set_levels, whole)]
    by_package: dict[str, list[Any]] = {}
    for logger in [logging.root, *list(manager.loggerDict.values())]:
        if isinstance(logger, logging.Logger) and _is_configured(logger):
            # A library sets up its own loggers when it is imported, so ours come after that.
            package = logger.name.partition(".")[0]
            owner = package if package in sys.modules and package != "__main__" else "logging"
            by_package.setdefault(owner, []).append(_describe(logger, logger is logging.root, owner != "logging"))
    for package, loggers in by_package.items():
        found.append(originals.setting(package, "the loggers", _set_loggers, loggers))
    return found


def _is_configured(logger: Any) -> bool:
    return bool(logger.level or logger.handlers or logger.filters or logger.disabled or not logger.propagate)


def _describe(logger: Any, is_root: bool, is_library_s: bool) -> tuple[Any, ...]:
    packages = [_packages(handler, handler.formatter, *handler.filters) for handler in logger.handlers]
    handlers = [handler for handler, its in zip(logger.handlers, packages, strict=True) if its.isdisjoint(_FRONT_ENDS)]
    settings = {"propagate": logger.propagate, "disabled": logger.disabled, "filters": logger.filters}
    if not is_library_s or all(its <= {"logging", "__main__", "builtins"} for its in packages):
        settings["handlers"] = handlers
    return None if is_root else logger.name, logger.level, settings


def _packages(*objects: object) -> set[str]:
    return {type(obj).__module__.partition(".")[0] for obj in objects}


def _set_levels(logging: Any, whole: tuple[int, dict[int, str], Any]) -> None:
    disabled, names, factory = whole
    logging.disable(disabled)
    logging.setLogRecordFactory(factory)
    for level, name in names.items():
        logging.addLevelName(level, name)


def _set_loggers(_: Any, loggers: list[tuple[Any, ...]]) -> None:
    import logging

    for name, level, settings in loggers:
        logger = logging.getLogger(name)
        vars(logger).update(settings)
        logger.setLevel(level)
