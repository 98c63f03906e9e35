"""Writing a script: all of it or none, never over its source, and never over edits unasked."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from jupyter_spawnsafe.export.write.record import has_record, is_untouched, source_of


class WriteError(Exception):
    """Nothing was written. The message is one line that names the file and the cause."""


def write_script(text: str, target: Path, *, source: Path | None, force: bool) -> None:
    """Write the script that was exported from `source`. Only `force` replaces what an export could not give back."""
    present = existing_script(target, source=source)
    if present == text:
        return
    if present is not None and not force and (reason := why_not_replaceable(present, text)):
        raise WriteError(f"{target}: {reason}; pass --force to replace it")
    write_whole(text.encode(), target)


def why_not_replaceable(present: str, text: str) -> str | None:
    """Nothing, if a file is an earlier export of the same document that nobody has touched."""
    origin = source_of(present)
    if origin is None:
        return "exists and differs from the export"
    if not has_record(present):
        return "differs from the export, and has no checksum to tell whether it was edited"
    if not is_untouched(present):
        return "has been edited since it was exported"
    if origin != source_of(text):
        return f"was exported from {origin}"
    return None


def earlier_export(*places: Path | None) -> str | None:
    """The text of the first of these files that is an exported script."""
    for place in filter(None, places):
        with contextlib.suppress(WriteError):
            text = existing_script(place, source=None)
            if text and source_of(text):
                return text
    return None


def write_bundle(target: Path, *, force: bool) -> None:
    """Write the reducers. An earlier bundle is replaced, since its scripts run with this one too."""
    from jupyter_spawnsafe.export.bundle import is_bundle, make_bundle

    content = make_bundle()
    try:
        present = target.read_bytes() if target.exists() else None
    except OSError as error:
        raise WriteError(f"{target}: {error.strerror}") from None
    if present is not None and not is_bundle(present) and not force:
        raise WriteError(f"{target}: exists and is not a bundle of the reducers; pass --force to replace it")
    if present != content:
        write_whole(content, target)


def write_whole(content: bytes, target: Path) -> None:
    """Replace a file in one step, so that a failure leaves it as it was."""
    write_together({target: content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Replace each file in one step, and none before the new content of all is on the disk."""
    real_paths = {target: Path(os.path.realpath(target)) for target in contents}  # A link stays a link.
    drafts = {target: real.with_name(f".spawnsafe-{os.urandom(6).hex()}.tmp") for target, real in real_paths.items()}
    try:
        for target, content in contents.items():
            _write_draft(content, drafts[target], real_paths[target])
        for target, real in real_paths.items():
            os.replace(drafts[target], real)
    except OSError as error:
        cause = error.strerror if os.path.isdir(real_paths[target].parent) else f"there is no folder {target.parent}"
        raise WriteError(f"{target}: cannot be written: {cause}") from None
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def _write_draft(content: bytes, draft: Path, real: Path) -> None:
    with open(draft, "xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only now.
    if real.exists():
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # Root, as in a container, would take the file from its owner.
                os.chown(draft, real.stat().st_uid, real.stat().st_gid)
        shutil.copymode(real, draft)


def existing_script(target: Path, *, source: Path | None) -> str | None:
    """What `target` holds now, with `\\n` line ends. Raises if it is no place for a script."""
    try:
        if source is not None and target.exists() and source.exists() and target.samefile(source):
            raise WriteError(f"{target}: is the input, which is never overwritten")
        real = Path(os.path.realpath(target))
        if ".ipynb" in (target.suffix.lower(), real.suffix.lower()):
            raise WriteError(f"{target}: is a notebook's name; the script needs one that ends in .py")
        if not target.exists():
            return None
        if target.is_dir():
            raise WriteError(f"{target}: is a folder")
        if not target.is_file():
            raise WriteError(f"{target}: is not a regular file")
        return target.read_bytes().decode("utf-8-sig", "replace").replace("\r\n", "\n")
    except OSError as error:
        raise WriteError(f"{target}: {error.strerror}") from None
