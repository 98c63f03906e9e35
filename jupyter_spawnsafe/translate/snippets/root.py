"""The folder that stands for Colab's /content and Kaggle's /kaggle."""

import os
import re
import shlex
import sys

# Stands for /content and /kaggle. The environment carries it to workers, which may start in another folder.
CONTENT_ROOT = os.environ.setdefault("CONTENT_ROOT", os.getcwd().replace(os.sep, "/"))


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


def may_delete(*paths: str) -> bool:
    """Whether a shell line would delete only inside the root folder, and not all of it."""
    root = os.path.join(os.path.abspath(CONTENT_ROOT), "")
    for word in " ".join(paths).replace(CONTENT_ROOT, "\0").split():
        path = os.path.expanduser(os.path.expandvars(word.strip("\"'").replace("\0", CONTENT_ROOT)))
        full = os.path.abspath(path)
        inner = full[len(root) :] if full.startswith(root) else ""
        if not inner.strip("*./\\") or re.search("[$`;&|]", path.replace(CONTENT_ROOT, "")):
            print(f"Not run: a shell line would delete {path}, which is not inside {CONTENT_ROOT}", file=sys.stderr)
            return False
    return True
