"""What a script records for the next export, in a table of its PEP 723 block: a checksum and its generated names."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

from jupyter_spawnsafe.syntax.text import EXPORT_MARK, is_exported

_TABLE = "# [tool.spawnsafe.export]"
_END_OF_BLOCK = "\n# ///\n"
_CHECKSUM = re.compile(r'^# checksum = "(\w+)"\n', re.M)
_NAME = re.compile(r'^# names\."?([^\s"]+?)"? = "(\w+)"$', re.M)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def with_record(text: str, names: Mapping[str, str]) -> str:
    """Add the table to a finished script. `names` has the digest of the code that each generated name stands for."""
    opening, _, rest = text.partition(_END_OF_BLOCK)
    before = f"{opening}\n#\n{_TABLE}\n"
    rows = [f'# names.{_key(name)} = "{meaning}"\n' for name, meaning in sorted(names.items())]
    after = "".join(rows) + _END_OF_BLOCK.lstrip() + rest
    return f'{before}# checksum = "{digest(before + after)}"\n{after}'


def has_record(text: str) -> bool:
    """The first release wrote none."""
    return _CHECKSUM.search(_block(text)) is not None


def is_untouched(text: str) -> bool:
    """Whether it is surely as it was exported. `text` has `\\n` line ends."""
    line = _CHECKSUM.search(_block(text))
    return line is not None and line[1] == digest(text[: line.start()] + text[line.end() :])


def recorded_names(text: str) -> dict[str, str]:
    return dict(_NAME.findall(_block(text)))


def source_of(text: str) -> str | None:
    """What the header calls the document that a script was exported from. None if it is no export."""
    if not is_exported(text):
        return None
    line = text[text.index(EXPORT_MARK) :].partition("\n")[0]
    return line.removeprefix(f"{EXPORT_MARK} from ").removesuffix(".")


def _block(text: str) -> str:
    """The part of the header that holds the table. The owner's code, further down, may quote another script's."""
    return text[: text.index(EXPORT_MARK)] if is_exported(text) else ""


def _key(name: str) -> str:
    return name if name.isascii() else f'"{name}"'
