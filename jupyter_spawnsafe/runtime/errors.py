"""What the reducers raise and warn of."""

from __future__ import annotations

import warnings
from pickle import PicklingError, UnpicklingError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from re import Pattern
    from typing import Any


class SpawnSafeError(Exception):
    """The base of every error that the reducers raise."""


class UnsendableError(SpawnSafeError, PicklingError, TypeError):
    """An argument or a message holds something that cannot go to another process.

    It is also the errors that stock pickle raises, so that code which catches those goes on working.
    """


class UnsentError(SpawnSafeError):
    """A worker used a global that did not reach it."""


class UnloadableError(SpawnSafeError, UnpicklingError):
    """A task or a result arrived but could not be rebuilt."""


class WorkerDiedError(SpawnSafeError, RuntimeError):
    """A pool's worker ended before it had answered a task."""


class SaveError(SpawnSafeError, PicklingError, AttributeError):
    """`torch.save` met a function or class that has no importable name."""


class UnsupportedPythonError(SpawnSafeError):
    """This release of Python has changed something private that the reducers rely on."""


class SpawnSafeWarning(UserWarning):
    """Workers may not see what they would have seen under fork."""


class LargeGlobalWarning(SpawnSafeWarning):
    """A very large global is copied for workers."""


class SavedByValueWarning(SpawnSafeWarning):
    """A saved file holds bytecode, which only this version of Python can load."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


_SOURCE = "<spawnsafe>"  # No file, so that no line of ours is shown as if it were the cause.
_said: set[str] = set()
_shown_anyway: set[str] = set()
_registry: dict[Any, Any] = {}


def warn_once(text: str, topic: str = "", category: type[SpawnSafeWarning] = SpawnSafeWarning) -> None:
    """Warn once of a topic, or of this text. Python's own memory of warnings is emptied whenever a filter changes."""
    if (topic or text) not in _said:
        _said.add(topic or text)
        warn(text, category)


def warn(text: str, category: type[SpawnSafeWarning] = SpawnSafeWarning) -> None:
    """Warn from this one place, so that Python's default filter shows each text once."""
    if category is SpawnSafeWarning and _is_hidden_with_all_others(text):
        if text not in _shown_anyway:
            _shown_anyway.add(text)
            warnings.showwarning(category(text), category, _SOURCE, 1)
        return
    warnings.warn_explicit(text, category, _SOURCE, 1, __name__, _registry)


def _is_hidden_with_all_others(text: str) -> bool:
    """Whether only `filterwarnings("ignore")` hides this. Notebooks mean libraries' noise, not wrong results."""
    is_hidden = False
    for action, message, category, module, _ in warnings.filters:
        if (action, message, category, module) == ("ignore", None, Warning, None):
            is_hidden = True
        elif issubclass(SpawnSafeWarning, category) and _matches(message, text) and _matches(module, __name__):
            return is_hidden and action != "ignore"
    return is_hidden


def _matches(pattern: Pattern[str] | str | None, text: str) -> bool:
    if pattern is None or isinstance(pattern, str):
        return pattern in (None, text)
    return pattern.match(text) is not None
