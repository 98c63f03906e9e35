"""The `[tool.spawnsafe]` table of pyproject.toml."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from jupyter_spawnsafe.checker.rules import RULES, UnknownRuleError, rules_named
from jupyter_spawnsafe.options import FORMATS, STRATEGIES, Format, Strategy, unknown


class SettingsError(Exception):
    """A settings file cannot be read, or a setting is wrong. The message is one line."""


class Settings(NamedTuple):
    root: Path = Path()
    """The folder of the file that they came from. Patterns are relative to it."""
    select: frozenset[str] = frozenset(RULES)
    ignore: frozenset[str] = frozenset()
    per_file_ignores: tuple[tuple[str, frozenset[str]], ...] = ()
    exclude: tuple[str, ...] = ()
    format: Format = "text"
    strategy: Strategy = "auto"

    def rules_for(self, path: Path) -> frozenset[str]:
        ignored = [rules for pattern, rules in self.per_file_ignores if self._matches(pattern, path)]
        return self.select.difference(self.ignore, *ignored)

    def excludes(self, path: Path) -> bool:
        return any(self._matches(pattern, path) for pattern in self.exclude)

    def _matches(self, pattern: str, path: Path) -> bool:
        """Whether a pattern matches the path or a folder above it: by name if it has no slash, else from the root."""
        parts = self._parts_below_root(path)
        pattern = pattern.replace("\\", "/").rstrip("/")
        if "/" not in pattern:
            return any(fnmatch(part, pattern) for part in parts)
        if pattern.startswith(("./", "/")):
            pattern = pattern.partition("/")[2]
        without_folders = pattern.replace("**/", "")  # `**/` may stand for no folder at all.
        prefixes = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
        return any(fnmatch(prefix, pattern) or fnmatch(prefix, without_folders) for prefix in prefixes)

    def _parts_below_root(self, path: Path) -> tuple[str, ...]:
        """The names that lead from the root to the path. A path elsewhere has only its own name."""
        path = Path(os.path.abspath(path))
        root = os.path.abspath(self.root)
        if path.is_relative_to(root):
            return path.relative_to(root).parts
        return (path.name,)


class SettingsFinder:
    """Gives each folder the settings of the nearest pyproject.toml that has our table, or those of `config`."""

    def __init__(self, config: Path | None = None) -> None:
        self._fixed = None if config is None else read_settings(config)
        if config is not None and self._fixed is None:
            raise SettingsError(f"{config}: has no [tool.spawnsafe] table")
        self._known: dict[Path, Settings] = {}

    def for_folder(self, folder: Path) -> Settings:
        if self._fixed is not None:
            return self._fixed
        folder = Path(os.path.abspath(folder))
        if folder not in self._known:
            self._known[folder] = self._search(folder)
        return self._known[folder]

    def _search(self, folder: Path) -> Settings:
        file = folder / "pyproject.toml"
        settings = read_settings(file) if os.path.isfile(file) else None
        if settings is not None:
            return settings
        if folder == folder.parent:
            return Settings()
        return self.for_folder(folder.parent)


def read_settings(file: Path) -> Settings | None:
    """The settings in a TOML file, if it has our table."""
    try:
        table = _our_table(_parse_toml(file.read_bytes()))
        if table is None:
            return None
        fields = {key.replace("-", "_"): _read(key, value) for key, value in table.items()}
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}") from None
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None
    return Settings(file.parent, **fields)


def _parse_toml(data: bytes) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        byte = error.object[error.start]
        raise SettingsError(
            f"not UTF-8, which TOML must be (byte {byte:#04x} in line {line}); save it as UTF-8"
        ) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"not valid TOML: {error}{_quoted_line(error, data)}") from None


def _quoted_line(error: Exception, data: bytes) -> str:
    """The line that tomllib refuses, with escapes, because a pasted no-break space or curly quote looks right."""
    number = re.search(r"at line (\d+)", str(error))  # Before Python 3.14, only the message has it.
    if number is None:
        return ""
    lines = data.decode("utf-8-sig").replace("\r\n", "\n").split("\n")
    return f": {lines[int(number[1]) - 1][:100]!a}"


def _our_table(content: dict[str, Any]) -> dict[str, Any] | None:
    sections = {name: value for name, value in content.items() if isinstance(value, dict)}
    table = sections.get("tool", {}).get("spawnsafe")
    if table is None:
        _refuse_misspelt_table(sections)
        return None
    if not isinstance(table, dict):
        raise SettingsError("`tool.spawnsafe` must be a table")
    return table


def _refuse_misspelt_table(sections: dict[str, dict[str, Any]]) -> None:
    from difflib import get_close_matches

    names = list(sections)
    for outer in ("tool", "tools"):
        names += [f"{outer}.{inner}" for inner in sections.get(outer, ())]
    for name in names:
        last_word = name.rpartition(".")[2].lower()
        if get_close_matches(last_word, ["spawnsafe", "jupyter-spawnsafe"], cutoff=0.85):
            raise SettingsError(f"unknown table [{name}]; did you mean [tool.spawnsafe]?")


def _read(key: str, value: object) -> Any:
    if key not in _READERS:
        raise SettingsError(unknown("setting", key, _READERS))
    try:
        return _READERS[key](value)
    except (SettingsError, UnknownRuleError) as error:
        raise SettingsError(f"`{key}`: {error}") from None


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise SettingsError('must be a list of strings, such as ["a", "b"]')
    return tuple(value)


def _rules(value: object) -> frozenset[str]:
    return rules_named(name.strip() for name in _strings(value))


def _rules_by_pattern(value: object) -> tuple[tuple[str, frozenset[str]], ...]:
    if not isinstance(value, dict):
        raise SettingsError('must be a table, such as { "*.py" = ["unguarded-start"] }')
    return tuple((pattern, _rules(names)) for pattern, names in value.items())


def _choice(value: object, choices: tuple[str, ...]) -> object:
    if value not in choices:
        raise SettingsError(unknown("value", str(value), choices))
    return value


_READERS: dict[str, Callable[[object], object]] = {
    "select": _rules,
    "ignore": _rules,
    "per-file-ignores": _rules_by_pattern,
    "exclude": _strings,
    "format": lambda value: _choice(value, FORMATS),
    "strategy": lambda value: _choice(value, STRATEGIES),
}
