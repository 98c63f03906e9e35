"""What the reducers raise and warn of."""

from __future__ import annotations

import warnings
from pickle import PicklingError, UnpicklingError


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


_said: set[str] = set()


def warn_once(text: str, topic: str = "") -> None:
    """Warn once of a topic, or of this text. Python's own memory of warnings is emptied whenever a filter changes."""
    if (topic or text) not in _said:
        _said.add(topic or text)
        warn(text)


def warn(text: str, category: type[SpawnSafeWarning] = SpawnSafeWarning) -> None:
    """Warn from this one place, so that Python's default filter shows each text once."""
    warnings.warn(text, category, stacklevel=1)
