"""The other side of `verify`: runs in the new interpreter, and answers with a line for each pickle."""

from __future__ import annotations

import json
import os
import pickle
import sys
import traceback

LENGTH_BYTES = 8
MARK = b"spawnsafe-answer:"
"""A site hook may print before this module can divert the output."""
_MADE_OF_NAMES = (AttributeError, ImportError, NameError, RecursionError, TypeError, pickle.PickleError)


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    while length := int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES), "big"):
        answer = None
        try:
            pickle.loads(sys.stdin.buffer.read(length))
        except BaseException as error:
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][::-1]
            classes = [type(frame.f_locals["self"]).__name__ for frame in frames if "self" in frame.f_locals]
            answer = {"error": without_values(error), "classes": list(dict.fromkeys(classes))}
        answers.write(MARK + json.dumps(answer).encode() + b"\n")
    os._exit(0)  # What was loaded may have started threads.


def stand_in() -> object:
    """Takes the place of what cannot be sent, and lets a `__setstate__` do with it what it likes."""
    from unittest.mock import MagicMock

    return MagicMock()


def without_values(error: BaseException) -> str:
    """An error's name, and its message if that cannot hold a secret: Python made it, or it stands in the source."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    literals = {text for frame in frames[-1:] for text in frame.f_code.co_consts if isinstance(text, str)}
    is_literal = len(error.args) == 1 and isinstance(error.args[0], str) and error.args[0] in literals
    name = type(error).__name__
    return f"{name}: {error}" if is_literal or isinstance(error, _MADE_OF_NAMES) else name
