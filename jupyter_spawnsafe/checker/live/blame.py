"""Tell an error in the user's code from one in ours."""

from __future__ import annotations

import sys
import traceback


def raised_by_user_code(error: BaseException) -> bool:
    """Whether an error came up through code that is neither ours nor the standard library's.

    Reading an object can run such code: a metaclass may raise when it is asked for as little as a name.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "jupyter_spawnsafe" and package not in sys.stdlib_module_names:
            return True
    return False
