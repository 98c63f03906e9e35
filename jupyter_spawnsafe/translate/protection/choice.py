"""Choose the folder that stands for /content: the user's working folder, or one of the script's own."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath

from jupyter_spawnsafe.documents.document import Place
from jupyter_spawnsafe.libraries.distributions import distribution_name, may_be_local
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.translate.colab.locations import COMPUTED, ROOT, follow, is_absolute, locate
from jupyter_spawnsafe.translate.context import Draft, place_of
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.protection.local_code import LocalCode
from jupyter_spawnsafe.translate.result import Root

_Placed = tuple[Place, FileAccess]


def choose_root(draft: Draft) -> Root:
    """Decide from what a first translation of a hosted document has recorded."""
    entered = [access for _, access in draft.accesses if access.kind == "enter"]
    local = LocalCode(draft.document.folder, draft.written, entered)
    from_local_code = list(_of_local_code(draft, local))
    accesses = [*draft.accesses, *from_local_code]
    listed = {_top_folder(access) for _, access in accesses if access.kind == "list" and not _is_read_only(access)}
    reasons = [(place, reason) for place, access in accesses if (reason := _harm(access, listed))]
    reasons += _unread_calls(draft, local, listed)
    may_split_at = draft.root_may_split_at
    if local.may_split_root:
        may_split_at = may_split_at or from_local_code[0][0]
    if not reasons:
        deleted = [_below_root(access) for _, access in accesses if access.kind == "delete"]
        return Root(None, deleted=tuple(dict.fromkeys(deleted)), may_split_at=may_split_at)
    reasons.sort(key=lambda reason: (reason[0].cell or 0, reason[0].line))
    own_folder = _own_folder(draft.document.name)
    start = "working" if draft.host == "kaggle" else ""
    return Root(own_folder, start, tuple(dict.fromkeys(reasons)), may_split_at=may_split_at)


def _own_folder(document_name: str) -> str:
    """One for each notebook, since each may empty its own. It lies two deep, so that `..` is no user's folder."""
    stem = re.sub(r"[^\w.-]+", "_", PureWindowsPath(document_name).stem).strip("._-")
    return f"{stem or 'notebook'}.spawnsafe/content"


def _of_local_code(draft: Draft, local: LocalCode) -> Iterator[_Placed]:
    for place, access in draft.accesses:
        if access.kind == "run":
            yield from ((place, inner) for inner in local.of_script(access))
    installed = {distribution_name(word) for arguments in draft.pip_installs for word in arguments}
    for skeleton in draft.skeletons:
        for binding in skeleton.bindings:
            package = package_of(binding.imported)
            if may_be_local(package) and (local.has(package) or distribution_name(package) not in installed):
                typed = skeleton.typed_lines[binding.line - 1]
                place = place_of(draft.document.name, skeleton.cell, skeleton.cell.text.split("\n"), typed)
                yield from ((place, inner) for inner in local.of_import(binding.imported))


def _harm(access: FileAccess, listed: set[str]) -> str | None:
    """How an access could harm a file that the author did not name, in a clause."""
    location = locate(access.folder, access.path)
    if access.kind == "unknown":
        program = "a computed command" if COMPUTED.search(access.path) else f"`{access.path[:60]}`"
        return f"it runs {program}, which may delete files"
    if access.kind == "delete" and location == "root":
        return "it deletes or moves all that is in the folder"
    if access.kind == "delete" and not (access.is_literal and location == "inside"):
        return "it deletes or moves files that only the run can name"
    if access.kind == "overwrite" and location == "outside" and not is_absolute(access.path):
        return "it writes above the folder"
    if access.kind == "overwrite" and listed and COMPUTED.match(posixpath.basename(access.path)):
        folder = _top_folder(access)
        if not folder or folder in listed or "" in listed:
            return "it may overwrite the files that it lists"
    return None


def _unread_calls(draft: Draft, local: LocalCode, listed: set[str]) -> Iterator[tuple[Place, str]]:
    """A package of which nothing is known could do harm if it were given the root, or the names of what is in it."""
    for place, package, arguments in draft.unread_calls:
        if local.has(package):
            continue
        paths = [access for access in arguments if access.path]
        is_given_the_root = any(locate(access.folder or ROOT, access.path) == "root" for access in paths)
        may_be_given_names = "" in listed and any(COMPUTED.search(access.path) for access in paths)
        if is_given_the_root or may_be_given_names:
            yield place, f"it hands the folder's files to `{package}`, which may delete them"


def _is_read_only(access: FileAccess) -> bool:
    """A notebook that ran on Kaggle cannot have changed its inputs."""
    return access.path.startswith(("/kaggle/input", "../input"))


def _top_folder(access: FileAccess) -> str:
    """The entry of the root that a path leads into. It is empty for the root itself, and where the run decides."""
    full = follow(access.folder, access.path) or ROOT
    if locate(None, full) == "outside":
        return full
    first = posixpath.relpath(full, ROOT).partition("/")[0]
    return "" if first == "." or COMPUTED.search(first) or "*" in first else first


def _below_root(access: FileAccess) -> str:
    return posixpath.relpath(follow(access.folder, access.path) or ROOT, ROOT)
