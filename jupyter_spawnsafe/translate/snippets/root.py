"""The folder that stands for Colab's /content and Kaggle's /kaggle, and what keeps a script inside it."""

from __future__ import annotations

import functools
import os
import re
import shlex
import sys
import tempfile
import types
from collections.abc import Callable
from typing import Any

# Stands for /content and /kaggle. The environment carries it to workers, which may start in another folder.
CONTENT_ROOT = os.environ["CONTENT_ROOT"] = os.path.abspath(os.getenv("CONTENT_ROOT") or ".").replace(os.sep, "/")


def start_in_root(subfolder: str = "") -> None:
    """Start where the notebook did on its host, away from the files beside this script."""
    os.makedirs(os.path.join(CONTENT_ROOT, subfolder), exist_ok=True)
    os.chdir(os.path.join(CONTENT_ROOT, subfolder))
    sys.path.insert(0, os.getcwd())
    print(f"Working in {os.getcwd()}", file=sys.stderr)


def require_plain_root(place: str) -> None:
    """Stop before anything runs if a shell would take the root's path for several words."""
    if re.search(r"[^\w@%+=:,./\\~-]", CONTENT_ROOT + os.path.realpath(CONTENT_ROOT)):
        sys.exit(
            f"Nothing was run: at {place}, a shell may cut {CONTENT_ROOT} into pieces and change the wrong files.\n"
            "Set CONTENT_ROOT to a folder whose path has no spaces, quotes or brackets."
        )


def quote_root(command: str) -> str:
    """Keep the root folder one word of a shell line: unlike /content, it may hold spaces."""
    quoted = f'"{CONTENT_ROOT}"' if os.name == "nt" else shlex.quote(CONTENT_ROOT)
    root = re.escape(CONTENT_ROOT)

    def protect(match: re.Match[str]) -> str:
        around = match[2] or ""
        return match[0].replace(CONTENT_ROOT, around + quoted + around)

    if shlex.quote(CONTENT_ROOT) == CONTENT_ROOT:
        return command
    return re.sub(rf"""({root})|(["'])(?:{root}|.)*?\2""", protect, command)


def is_deletable(path: str) -> bool:
    """Whether a path lies inside the root folder, or is a temporary file. If not, say that it is left alone."""
    full = os.path.abspath(path).replace(os.sep, "/") + "/"
    roots = (CONTENT_ROOT + "/", os.path.realpath(CONTENT_ROOT).replace(os.sep, "/") + "/")
    inner = [full.removeprefix(root) for root in roots if full.startswith(root)]
    temporary = re.match(re.escape(tempfile.gettempdir().replace(os.sep, "/")) + r"/tmp\w{8}", full)
    if not os.path.isabs(path) and os.getenv("FAILED_CD_IN") == os.getcwd():
        reason = "a %cd before it has failed"
    elif not inner and not (temporary and not CONTENT_ROOT.startswith(temporary[0])):
        reason = f"it is not inside {CONTENT_ROOT}"
    elif inner and not inner[0].strip("*./") and not CONTENT_ROOT.endswith(".spawnsafe/content"):
        reason = "that folder is not this script's own"
    else:
        return True
    print(f"Not run: deleting or moving {path}, because {reason}", file=sys.stderr)
    return False


def may_delete(*paths: str) -> bool:
    """Whether all that a shell line would delete is the notebook's to delete."""
    for word in " ".join(paths).replace(CONTENT_ROOT, "\0").split():
        path = os.path.expanduser(os.path.expandvars(word.strip("\"'"))).replace(CONTENT_ROOT, "\0")
        if re.search("[$`;&|]", path):
            print(f"Not run: deleting or moving {word}, because only the shell can tell what that is", file=sys.stderr)
            return False
        if not is_deletable(path.replace("\0", CONTENT_ROOT)):
            return False
    return True


def call_inside_root(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a function that deletes or moves, unless one of its paths is not the notebook's."""
    owner = function.__self__ if isinstance(function, types.MethodType) else None
    if owner is not None and not isinstance(owner, os.PathLike):
        return function(*arguments, **options)
    paths = [value for value in (owner, *arguments, *options.values()) if isinstance(value, (str, bytes, os.PathLike))]
    if not all(is_deletable(os.fsdecode(path)) for path in paths):
        return None
    result = function(*arguments, **options)
    if not os.path.exists(CONTENT_ROOT):
        os.chdir(os.path.dirname(CONTENT_ROOT))  # No worker can be spawned from a folder that is gone.
    return result


def only_inside_root(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(call_inside_root, function)
