"""The reducers as one zip file, from which a script beside it imports them."""

from __future__ import annotations

import io
import zipfile
from importlib import metadata
from pathlib import Path

from jupyter_spawnsafe.libraries.distributions import OUR_NAME

_PACKAGE = Path(__file__).parent.parent
_CONTENTS = ("__init__.py", "options.py", "objects/**/*.py", "runtime/**/*.py")
_MARK = b"Written by `jupyter spawnsafe export --bundle`."


def make_bundle() -> bytes:
    """The same bytes each time, so that version control sees a change only when this package has changed."""
    sources = sorted(path for pattern in _CONTENTS for path in _PACKAGE.glob(pattern))
    members = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    for file in metadata.files(OUR_NAME) or ():
        if file.name == "LICENSE":
            members[f"{_PACKAGE.name}/LICENSE"] = file.read_binary()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _MARK
        for name, content in members.items():
            # A `ZipInfo` has a fixed date.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def is_bundle(content: bytes) -> bool:
    """Whether any release has written this file. A zip file ends with its comment."""
    return content.endswith(_MARK)
