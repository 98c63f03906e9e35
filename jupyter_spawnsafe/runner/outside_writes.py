"""Find the absolute paths that a document writes, so that `verify` can name them before it runs anything."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from jupyter_spawnsafe.documents.document import Place
from jupyter_spawnsafe.syntax.bindings import bindings
from jupyter_spawnsafe.translate.colab.locations import COMPUTED, ROOT, is_absolute, locate
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.protection.local_code import LocalCode
from jupyter_spawnsafe.translate.protection.python_access import AccessFinder
from jupyter_spawnsafe.translate.result import Translation


def absolute_writes(translation: Translation) -> dict[Path, Place]:
    """Each path with the first place that writes it. Of a path that the run completes, it is the typed folder."""
    found: dict[Path, Place] = {}
    for place, access in _accesses(translation):
        path = access.path
        if access.kind not in ("delete", "overwrite", "create") or not is_absolute(path):
            continue
        if computed := COMPUTED.search(path):
            path = os.path.dirname(path[: computed.start()])
        if path and "\0" not in path and locate(ROOT, path) == "outside":
            found.setdefault(Path(os.path.expanduser(path)), place)
    return found


def _accesses(translation: Translation) -> Iterator[tuple[Place, FileAccess]]:
    """Those of the translated code, where the shell lines that write outside are gone, and of the modules beside it."""
    bound = [(cell, binding) for cell in translation.cells for binding in bindings(cell.tree, cell.code)]
    finder = AccessFinder((binding for _, binding in bound), ROOT)
    for cell in translation.cells:
        for use in finder.uses(cell.tree):
            # The guard of a hosted notebook skips a deletion outside its root.
            is_guarded = translation.root and any(access.kind == "delete" for access in use.accesses)
            if use.kind == "files" and not is_guarded:
                yield from ((cell.place(use.callee), access) for access in use.accesses)
    local = LocalCode(translation.document.folder, translation.written)
    for cell, binding in bound:
        yield from ((cell.place(binding.statement), access) for access in local.of_import(binding.imported))
