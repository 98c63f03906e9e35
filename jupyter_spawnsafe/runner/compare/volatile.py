"""Take out of text what is no result: times, process ids, addresses, places in the code and progress bars."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What is printed after a bar of tqdm's, on its line, stays.
_BAR = re.compile(
    r"^.*?(\d+%\|[^|]*\| *\S+|\d\w*/\? *|\d\w*) \[[\d:]{5,}(<[\d:?]+)?, [^]]*\]"
    r"|^.*(\d+%\|[^|]*\||━{5}|\|[█-]{10,}\| *[\d.]+%|\d+/\d+ \[[=>.]{10,}\]).*"
)
_TIME_MAGIC = re.compile(r"(CPU times|Wall time): |.* per loop( \(|$)|The slowest run took ")
_WARNING = re.compile(r"\S.*:\d+: \w*Warning: ")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ANY_MOMENT = re.compile(rf"\d{{4}}-\d\d-\d\d[ T]{_CLOCK}")
_DURATION = re.compile(
    r"(?<![\w.:])\d[\d.:]*(?:e-\d+)? ?(?:(?:[mµμun]?s|secs?|seconds?|mins?|minutes?)\b|\w*/s(?:ec)?\b)"
    r"|(?P<word>(?<![a-z])(?:(?:run)?time(?: taken)?|elapsed|took|duration|seconds|per_second|eta)\W{1,4})"
    r"\d[\d.:]*(?:e[-+]\d+)?(?: ?[mµμun]?s\b)?",
    re.I,
)
_TIME_KEY = re.compile(r"(?<![a-z])((run)?time|elapsed|duration|seconds|per_second)('\])?$", re.I)
_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"<(function|bound method) [\w.<>]+", r"<\1"),  # A lambda that was lifted has a name.
        (r"\bat 0x[0-9a-fA-F]{6,}", "at 0x#"),
        (r"\b__mp_main__\b", "__main__"),
        (r"\b(?:Fork|Spawn|ForkServer)(Process|PoolWorker)\b", r"\1"),
        (r"\b(Process|PoolWorker|Thread)-\d+(:\d+)*", r"\1-#"),
        (r"(?i)(?<![a-z])((?:p?pid|(?:process|thread)[ _]id|parent(?==))(?: is)?\W{1,3})\d+", r"\1#"),
        (r"\b(__main__:[\w<>]+):\d+", r"\1:#"),  # loguru's place.
        (r'File "[^"]+", line \d+', 'File "#", line #'),
        (rf"\b[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} [ \d]\d {_CLOCK}( [A-Z]+)? \d{{4}}", "#"),  # time.ctime()
    )
]


def screen_lines(printed: str) -> list[str]:
    """The lines that a terminal would be left showing, without blank ones and progress bars."""
    lines = (line.rstrip().rpartition("\r")[2] for line in _ESCAPE_CODE.sub("", printed).split("\n"))
    shown = (_BAR.sub("", line) if len(line) < 1000 else line for line in lines)
    return [line for line in shown if line.strip() and not _TIME_MAGIC.match(line)]


def without_warnings(lines: Iterable[str]) -> list[str]:
    """Lines of standard error, without Python's warnings, tracebacks' frames, and what libraries say of forking."""
    kept = []
    is_skipping = False
    for line in lines:
        is_notice = _WARNING.match(line) or line.startswith(("Traceback (", "To disable this warning"))
        is_skipping = bool(is_notice) or "got forked" in line or (is_skipping and line[0].isspace())
        if not is_skipping:
            kept.append(line)
    return kept


@dataclass(frozen=True)
class Volatile:
    timed: bool = False
    """The code reads a clock. Two runs under fork may then agree on a duration that spawn does not match."""
    any_day: bool = False
    """One side ran on another day. Otherwise only today's dates are moments of the run, and others are data."""
    ignored: Sequence[re.Pattern[str]] = ()

    def steady(self, lines: Iterable[str]) -> list[str]:
        """The lines that are not ignored, with `#` for what is volatile in them."""
        today = datetime.date.today()
        days = (str(today), str(today - datetime.timedelta(1)))

        def moment(match: re.Match[str]) -> str:
            return "#" if self.any_day or match[0].startswith(days) else match[0]

        kept = []
        for line in lines:
            if self.is_ignored(line):
                continue
            line = _ANY_MOMENT.sub(moment, line)
            for pattern, replacement in _REPLACEMENTS:
                line = pattern.sub(replacement, line)
            kept.append(_DURATION.sub(r"\g<word>#", line) if self.timed else line)
        return kept

    def is_ignored(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self.ignored)

    def is_time(self, path: str) -> bool:
        """Whether a number at this path in a value is a duration or a rate."""
        return self.timed and bool(_TIME_KEY.search(path))
