"""The `[tool.spawnsafe]` table of pyproject.toml."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal

from jupyter_spawnsafe.checker.rules import RULES

FORMATS = ("text", "json", "github")
STRATEGIES = ("auto", "hoist", "cloudpickle")


class SettingsError(Exception):
    """A setting or a rule's name is wrong. The message is one line."""


@dataclass(frozen=True)
class Settings:
    root: Path = Path()
    """The folder of the file that they came from. Patterns are relative to it."""
    select: frozenset[str] = frozenset(RULES)
    ignore: frozenset[str] = frozenset()
    per_file_ignores: tuple[tuple[str, frozenset[str]], ...] = ()
    exclude: tuple[str, ...] = ()
    format: str = "text"
    strategy: Literal["auto", "hoist", "cloudpickle"] = "auto"

    def rules_for(self, path: Path) -> frozenset[str]:
        ignored = [rules for pattern, rules in self.per_file_ignores if self._matches(pattern, path)]
        return self.select.difference(self.ignore, *ignored)

    def excludes(self, path: Path) -> bool:
        return any(self._matches(pattern, path) for pattern in self.exclude)

    def _matches(self, pattern: str, path: Path) -> bool:
        """Whether it matches the path or a folder above it: by name if it has no slash, else from the root."""
        path, root = Path(os.path.abspath(path)), os.path.abspath(self.root)
        parts = path.relative_to(root).parts if path.is_relative_to(root) else (path.name,)
        pattern = pattern.replace("\\", "/").rstrip("/")
        if "/" not in pattern:
            return any(fnmatch(part, pattern) for part in parts)
        pattern = pattern.removeprefix(".").removeprefix("/") if pattern.startswith(("./", "/")) else pattern
        paths = ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]
        return any(fnmatch(name, pattern) or fnmatch(name, pattern.replace("**/", "")) for name in paths)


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
            file = folder / "pyproject.toml"
            found = read_settings(file) if os.path.isfile(file) else None
            self._known[folder] = found or (Settings() if folder == folder.parent else self.for_folder(folder.parent))
        return self._known[folder]


def read_settings(file: Path) -> Settings | None:
    """The settings in a TOML file, if it has our table."""
    try:
        table = _our_table(file.read_bytes())
        if table is None:
            return None
        return Settings(file.parent, **{key.replace("-", "_"): _read(key, value) for key, value in table.items()})
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}") from None
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None


def rules_named(names: Iterable[str]) -> frozenset[str]:
    """The rules meant by names, by first words such as `unpicklable`, by patterns, or by `all`."""
    rules: set[str] = set()
    for name in names:
        pattern = "*" if name.lower() == "all" else name.rstrip("-")
        meant = [rule for rule in RULES if fnmatch(rule, pattern) or rule.startswith(f"{pattern}-")]
        if not meant:
            raise SettingsError(unknown("rule", name, RULES))
        rules.update(meant)
    return frozenset(rules)


def unknown(what: str, name: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(name.lower(), known, n=1) or [word for word in known if name and name.lower() in word]
    advice = f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(known)}"
    return f"unknown {what} `{name}`; {advice}"


def _our_table(data: bytes) -> dict[str, Any] | None:
    # TOML is UTF-8, but PowerShell writes UTF-16 and Notepad a byte order mark or the local code page.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    if not any(part in text.replace("\0", "").lower() for part in ("spawn", "safe")):
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    from difflib import get_close_matches

    lines = re.split(r"\r\n?|\n", text)
    try:
        content = tomllib.loads("\n".join(lines))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        # Quoted with escapes, because a pasted no-break space or curly quote looks right.
        quoted = f": {lines[int(at[1]) - 1][:100]!a}" if (at := re.search(r"at line (\d+)", str(error))) else ""
        raise SettingsError(f"not valid TOML: {error}{quoted}") from None
    sections = {name: value for name, value in content.items() if isinstance(value, dict)}
    table = sections.get("tool", {}).get("spawnsafe")
    if isinstance(table, dict):
        return table
    if table is not None:
        raise SettingsError("`tool.spawnsafe` must be a table")
    for name in [*sections, *(f"{outer}.{inner}" for outer in ("tool", "tools") for inner in sections.get(outer, ()))]:
        if get_close_matches(name.rpartition(".")[2].lower(), ["spawnsafe", "jupyter-spawnsafe"], cutoff=0.85):
            raise SettingsError(f"unknown table [{name}]; did you mean [tool.spawnsafe]?")
    return None


def _read(key: str, value: object) -> Any:
    if key not in _READERS:
        raise SettingsError(unknown("setting", key, _READERS))
    try:
        return _READERS[key](value)
    except SettingsError as error:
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
