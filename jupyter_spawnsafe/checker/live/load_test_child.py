"""The other side of `load_test`: it runs in the new interpreter, and answers with a line for each pickle."""

from __future__ import annotations

import json
import os
import pickle
import re
import sys
import traceback
from types import FrameType
from typing import NamedTuple

LENGTH_BYTES = 8
MARK = b"spawnsafe-answer:"
"""Starts an answer. A site hook may print before this module can divert the output."""
_MADE_OF_NAMES = (AttributeError, ImportError, NameError, RecursionError, TypeError, pickle.PickleError)


class LoadFailure(NamedTuple):
    """Why one pickle did not load, with the clues to the class that is to blame."""

    error: str
    """For the message."""
    running: list[str]
    """The classes whose methods were running, innermost first."""
    mentioned: list[str]
    """The words of Python's own message, which has no field for the class whose constructor refused a call."""
    quoted: list[str]
    """The dotted names that this message quotes, such as a missing module's."""


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    while True:
        length = int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES), "big")
        if not length:
            os._exit(0)  # What was loaded may have started threads.
        failure = None
        try:
            pickle.loads(sys.stdin.buffer.read(length))
        except BaseException as error:
            failure = _failure(error)
        answers.write(MARK + json.dumps(failure).encode() + b"\n")


def placeholder() -> object:
    """Take the place of what cannot be sent, and let a `__setstate__` do with it what it likes."""
    from unittest.mock import MagicMock

    return MagicMock()


def without_values(error: BaseException) -> str:
    """An error's name, and its message if that cannot hold a secret."""
    name = type(error).__name__
    return f"{name}: {error}" if _is_safe_to_show(error) else name


def _failure(error: BaseException) -> LoadFailure:
    methods = [frame for frame in reversed(_frames(error)) if "self" in frame.f_locals]
    running = dict.fromkeys(type(frame.f_locals["self"]).__name__ for frame in methods)
    message = str(error) if _is_safe_to_show(error) else ""
    mentioned = [type(error).__name__, *re.findall(r"\w+", message)]
    return LoadFailure(without_values(error), list(running), mentioned, re.findall(r"'([\w.]+)'", message))


def _is_safe_to_show(error: BaseException) -> bool:
    """Whether Python made an error's message out of names, or it stands in the source as it is."""
    if isinstance(error, _MADE_OF_NAMES):
        return True
    frames = _frames(error)
    if not frames or len(error.args) != 1 or not isinstance(error.args[0], str):
        return False
    literals = [constant for constant in frames[-1].f_code.co_consts if isinstance(constant, str)]
    return error.args[0] in literals


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
