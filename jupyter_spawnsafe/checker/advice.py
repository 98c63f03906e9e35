"""What to do about a finding: the repair to make by hand, and the command of ours that makes it needless."""

from __future__ import annotations

import sys
from typing import Literal, NamedTuple

Cure = Literal["fix", "reducers", "export", "saves", "reducers are on", "run", "run saves"]
"""The last three stand for the three before them in a kernel that has the reducers on, and in a `.py` file."""

_EXPORT = "export with `jupyter nbconvert --to spawnsafe`"


class _Wording(NamedTuple):
    steps: tuple[str, ...]
    """What a finding's help offers."""
    verdict: str
    """What a report's first line says of it, before a count."""


WORDING: dict[Cure, _Wording] = {
    "fix": _Wording(("run `jupyter spawnsafe fix`",), "`jupyter spawnsafe fix` can fix"),
    "reducers": _Wording((_EXPORT, "run `%spawnsafe on`"), "`%spawnsafe on` or an export cures"),
    "reducers are on": _Wording((_EXPORT,), "the reducers, which are on, cure"),
    "export": _Wording((_EXPORT,), "an export cures"),
    "saves": _Wording(("run `%spawnsafe on --saves`",), "`%spawnsafe on --saves` cures"),
    "run": _Wording(("start the program with `jupyter spawnsafe run`",), "`jupyter spawnsafe run` cures"),
    "run saves": _Wording(
        ("start the program with `jupyter spawnsafe run --saves`",), "`jupyter spawnsafe run --saves` cures"
    ),
}
_IN_A_SCRIPT: dict[Cure | None, Cure] = {"reducers": "run", "export": "run", "saves": "run saves"}


class Help(str):
    """A finding's help: the text for people, with the parts that it was made from.

    It is a `str` because `Finding.help` is one in the public API.
    """

    repair: str
    """What a person can change. Empty if only the cure will do."""
    cure: Cure | None
    """None if it needs a person."""

    def __new__(cls, repair: str, cure: Cure | None = None) -> Help:
        help = super().__new__(cls, _spell(repair, cure))
        help.repair = repair
        help.cure = cure
        return help

    def __getnewargs__(self) -> tuple[str, Cure | None]:  # type: ignore[override]
        return self.repair, self.cure

    def cured_by(self, cure: Cure | None) -> Help:
        return Help(self.repair, cure)

    def in_a_script(self) -> Help:
        return self.cured_by(_IN_A_SCRIPT.get(self.cure, self.cure))

    def with_reducers_on(self) -> Help:
        return self.cured_by("reducers are on") if self.cure == "reducers" else self


def _spell(repair: str, cure: Cure | None) -> str:
    steps = [repair] if repair else []
    if cure:
        steps += WORDING[cure].steps
    text = f"{', '.join(steps[:-1])}, or {steps[-1]}" if len(steps) > 1 else "".join(steps)
    return f"nothing in this kernel; for a script, {text}" if cure == "reducers are on" else text


def as_help(text: str) -> Help:
    """The parts of a finding's help. A plain string is a repair with no cure."""
    return text if isinstance(text, Help) else Help(text)


def reducers_are_on() -> bool:
    """Whether the reducers are on, without importing them to ask."""
    switch = sys.modules.get("jupyter_spawnsafe.runtime.switch")
    return bool(switch and switch.is_enabled())


SAVE_HELP = Help("save `model.state_dict()` instead, make it importable", "saves")
