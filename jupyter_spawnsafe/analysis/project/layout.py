"""Where a file's project and its package begin."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

_REPOSITORY_MARKS = (".git", ".hg")
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg")


def absolute(path: str | Path) -> Path:
    """One spelling for each file. Links are not followed, since Python does not follow them to name a module."""
    return Path(os.path.abspath(path))


def is_package(folder: Path) -> bool:
    return folder.name.isidentifier() and os.path.isfile(folder / "__init__.py")


def package_root(folder: Path) -> Path:
    """The folder that holds the outermost package around a folder, or the folder itself if it is in none."""
    while is_package(folder):
        folder = folder.parent
    return folder


def project_root(folder: Path, named_folders: Sequence[Path] = ()) -> Path:
    """The root of the project that a folder belongs to.

    That is its repository. Without one it is the outermost of: the folder that holds its package, the nearest with
    packaging files, a folder that the user named, and the working folder.
    """
    above = [each for each in (folder, *folder.parents) if not _is_shared(each)]
    candidates = [package_root(folder)]
    candidates += [each for each in named_folders if folder.is_relative_to(each)]
    repositories = [each for each in above if _has_any(each, _REPOSITORY_MARKS)]
    if repositories:
        candidates.append(repositories[0])
    else:
        candidates += [each for each in above if _has_any(each, _PROJECT_MARKS)][:1]
        candidates += [each for each in above if each == absolute(".")]
    return min(candidates, key=lambda each: len(each.parts))


def is_marked(folder: Path) -> bool:
    """Whether a folder shows that it is a project's root. Any other may be a heap of unrelated files."""
    return _has_any(folder, (*_REPOSITORY_MARKS, *_PROJECT_MARKS))


def _has_any(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def _is_shared(folder: Path) -> bool:
    """Whether a folder holds many projects: the home folder, one above it, or one at the top of a drive."""
    home = absolute(os.path.expanduser("~"))
    return home.is_relative_to(folder) or folder == folder.parent or folder.parts[1:] == ("tmp",)
