"""Set up where the runs of `verify` take place."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jupyter_spawnsafe.documents.document import Place
from jupyter_spawnsafe.runner.barrier import barrier_environment, caches, refused_paths
from jupyter_spawnsafe.runner.inventory import FileInventory, take_inventory
from jupyter_spawnsafe.runner.outside_writes import absolute_writes
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.scratch import Scratch
from jupyter_spawnsafe.translate.result import Translation

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class FileOptions:
    in_place: bool = False
    copied: Sequence[str] = ()
    """Paths to copy as well."""
    shared: Sequence[str] = ()
    """Paths to use where they are, open to the notebook's writes."""


class Workspace:
    """The notebook's folder itself, or a scratch copy of it behind a barrier."""

    def __init__(
        self,
        translation: Translation,
        home: Path,
        private: Path,
        options: FileOptions,
        say: Callable[[str], None],
        arguments: Sequence[str] = (),
    ) -> None:
        self.folder = home
        self._home = home
        self.environment = dict(os.environ)
        """The variables of each run."""
        override = os.environ.get("CONTENT_ROOT") if _uses_root(translation) else None
        own_folder = translation.root.own_folder if translation.root else None
        self.real_root = _real(home / (override or own_folder or "."))
        """The folder that stands for /content outside the scratch copy."""
        self._say = say
        self._scratch: Scratch | None = None
        self._refusals = private / "refused"
        self._temporary = private / "tmp"
        shared = [_existing("--share", path) for path in options.shared]
        self.writable = [home, self.real_root, *shared]
        """Where to look for the files that a run writes."""
        _name_absolute_writes(translation, shared, options.in_place, say)
        if options.in_place:
            return
        if any(home.is_relative_to(path) for path in shared):
            raise RunError("--share cannot name the notebook's folder, or one above it; --in-place runs there")
        code = "\n".join(cell.text for cell in translation.document.cells if cell.kind == "code")
        code += "".join(f'\n"{argument.rpartition("=")[2]}/"' for argument in arguments)  # They may name paths too.
        wanted = [self.real_root, *(_existing("--copy", path) for path in options.copied)]
        inventory = take_inventory(home, code, wanted, shared, private)
        self._scratch = Scratch(inventory, private / "work", say)
        self.folder = self._scratch.mirror(home)
        self.writable = [private / "work", *shared]
        if translation.root and own_folder and not override:
            root = home / own_folder
            _stock_own_root(root, root / translation.root.start, home, code, inventory, self._scratch, say)
        self._scratch.check_room()
        _name_what_is_left_out(inventory, home, say)
        self.environment |= barrier_environment([private, *shared], self._refusals)
        self.environment |= {name: str(private / name) for name, folder in caches().items() if not folder.exists()}
        self.environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._temporary))
        self.environment |= dict.fromkeys(("PWD", "OLDPWD"), str(self.folder))
        self.environment.pop("CONTENT_ROOT", None)
        if override:
            self.environment["CONTENT_ROOT"] = str(self._scratch.mirror(self.real_root))

    def renew(self) -> None:
        """Give the next run the files as they were before the first."""
        if self._scratch:
            self._scratch.renew()
            self._temporary.mkdir(exist_ok=True)

    def at_home(self, printed: str) -> str:
        return self._scratch.at_home(printed) if self._scratch else printed

    def name_of(self, path: Path) -> str:
        """What to call a file that a run wrote: its path from the folder where the run starts."""
        real = Path(self.at_home(str(path)))
        return Path(os.path.relpath(real, self._home) if real.drive == self._home.drive else real).as_posix()

    def name_refusals(self) -> None:
        paths = refused_paths(self._refusals)
        if paths:
            self._say(f"It was stopped from changing {listed(paths)}; --share PATH allows that.")


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _existing(option: str, path: str) -> Path:
    if not _real(path).exists():
        raise RunError(f"{option} {path}: there is no such file or folder; name one that exists, such as its parent")
    return _real(path)


def _uses_root(translation: Translation) -> bool:
    """An exported script has the root among its own code."""
    codes = [*(helper.code for helper in translation.helpers), *(cell.code for cell in translation.cells)]
    return any("CONTENT_ROOT" in code for code in codes)


def _name_absolute_writes(
    translation: Translation, shared: list[Path], in_place: bool, say: Callable[[str], None]
) -> None:
    """Name them all, and refuse to go on unless the user has allowed each."""
    writes = {path: place for path, place in absolute_writes(translation).items() if not _is_device(path)}
    lines = [f"  {_writer(place)}: {path}" for path, place in writes.items()]
    closed = [path for path in writes if not any(_real(path).is_relative_to(each) for each in shared)]
    if closed and not in_place:
        raise RunError(
            f"{translation.document.name}: writes to absolute paths, which no scratch copy covers; nothing was run",
            *lines,
            "Allow each with --share and a folder that holds it, or all with --in-place.",
        )
    if lines:
        say("It writes to these absolute paths:")
        for line in lines:
            say(line)


def _writer(place: Place) -> str:
    """A module is read through a line of ours that imports it, which is no place to show."""
    is_module = place.text == f"import {place.path}"
    return f"in {place.path.partition('.')[0]}" if is_module else str(place)


def _is_device(path: Path) -> bool:
    return path.parts[1:2] in (("dev",), ("proc",))


def _stock_own_root(
    root: Path,
    start: Path,
    home: Path,
    code: str,
    inventory: FileInventory,
    scratch: Scratch,
    say: Callable[[str], None],
) -> None:
    """A root of the notebook's own starts empty. Lend it the files beside the notebook that the code names."""
    lent: dict[Path, str] = {}
    for source, target in (*_as_seen_from(root, home, inventory), *_as_seen_from(start, home, inventory)):
        is_named = re.search(rf"""["'/\s]{re.escape(source.name)}(["'/\s]|$)""", code)
        if is_named and not root.is_relative_to(source) and not os.path.lexists(target) and target not in lent:
            scratch.add_alias(source, target)
            lent[target] = os.path.relpath(source, home)
    if lent:
        names = listed(list(dict.fromkeys(lent.values())))
        say(f"The script will not find {names} from its root, {root.relative_to(home)}. Here, copies stand in.")


def _as_seen_from(root: Path, home: Path, inventory: FileInventory) -> Iterator[tuple[Path, Path]]:
    """Each entry beside and above the notebook, with the path that has the same name from the root."""
    for path in (*inventory.folders, *inventory.files, *inventory.links, *inventory.shared):
        if path.parent == home:
            yield path, root / path.name
        elif path.parent == home.parent and path.name != root.name:
            yield path, root.parent / path.name


def _name_what_is_left_out(inventory: FileInventory, home: Path, say: Callable[[str], None]) -> None:
    if inventory.left_out:
        names = [os.path.relpath(path, home) for path in inventory.left_out]
        say(f"Large and not named, so not copied: {listed(names)}. --copy PATH adds one.")


def listed(names: list[str], most: int = _NAMES_SHOWN) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
