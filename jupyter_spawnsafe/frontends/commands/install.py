"""`jupyter spawnsafe install` and `uninstall`.

IPython runs each file in its startup folders. A file of our own there leaves the user's configuration untouched.
"""

from __future__ import annotations

import contextlib
import re
import sys
from argparse import Namespace
from pathlib import Path

from jupyter_spawnsafe.frontends.save_script import WriteError, write_whole
from jupyter_spawnsafe.frontends.terminal import CommandError, say

_NAME = "00-jupyter-spawnsafe.py"
# It runs among the user's globals, so it binds no name. It outlives upgrades, so it calls only public functions.
_CODE = """\
# Written by `jupyter spawnsafe install`, and removed by `jupyter spawnsafe uninstall`.
# An environment that lacks the package starts as usual.
if __import__("importlib.util").util.find_spec("jupyter_spawnsafe"):
    __import__("jupyter_spawnsafe").load_ipython_extension(get_ipython())
    __import__("jupyter_spawnsafe").enable()
"""
_FOLDERS_MADE = "# Folders that were made for this file: "
_UNEDITED = re.compile(rf"{re.escape(_CODE + _FOLDERS_MADE)}(\d)\n")


def install(options: Namespace) -> int:
    files = _startup_files(options.user)
    missing = [file for file in files if not file.exists()]
    for file in files:
        if file not in missing and _folders_made_for(file) is None:
            raise CommandError(f"{file}: exists and is not as `install` writes it; it was left as it is")
    for file in missing:
        _write(file, is_for_user=options.user)
        say(f"Wrote {file}.")
    scope = "this user" if options.user else "this environment"
    already = "" if missing else "already "
    say(f"The reducers are {already}on in every IPython and kernel of {scope}, from its next start.")
    return 0


def uninstall(options: Namespace) -> int:
    present = {file: _folders_made_for(file) for file in _startup_files(options.user) if file.exists()}
    for file, folders_made in present.items():
        if folders_made is None:
            raise CommandError(f"{file}: has been edited, so it was left as it is; delete it yourself")
    for file, folders_made in present.items():
        file.unlink()
        for folder in file.parents[:folders_made]:
            with contextlib.suppress(OSError):  # Something else lives there by now.
                folder.rmdir()
        say(f"Removed {file}.")
    if not present:
        say("There was nothing to remove.")
    if any(file.exists() for file in _startup_files(not options.user)):
        scope, flag = ("this environment", "without") if options.user else ("this user", "with")
        say(f"The reducers are still on for {scope}; run `uninstall` {flag} --user.")
    return 0


def _startup_files(is_for_user: bool) -> list[Path]:
    if not is_for_user:
        return [Path(sys.prefix, "etc", "ipython", "startup", _NAME)]
    from IPython.paths import get_ipython_dir

    home = Path(get_ipython_dir())
    profiles = {home / "profile_default", *filter(Path.is_dir, home.glob("profile_*"))}
    return [profile / "startup" / _NAME for profile in sorted(profiles)]


def _folders_made_for(file: Path) -> int | None:
    """None if the file is not as it was written."""
    unedited = _UNEDITED.fullmatch(file.read_text("utf-8", errors="replace"))
    return int(unedited[1]) if unedited else None


def _write(file: Path, *, is_for_user: bool) -> None:
    folders_made = sum(not folder.exists() for folder in file.parents)
    advice = "" if is_for_user else "; try `install --user`"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(f"{_CODE}{_FOLDERS_MADE}{folders_made}\n".encode(), file)
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}{advice}") from None
    except WriteError as error:
        raise CommandError(f"{error}{advice}") from None
