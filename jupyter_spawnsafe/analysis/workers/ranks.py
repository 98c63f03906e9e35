"""How a training launcher starts its ranks. That depends on its strategy, its devices, and whether a kernel runs it."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jupyter_spawnsafe.analysis.facts import Launch, Remark
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import (
    ANY_KEY,
    Const,
    Instance,
    Obj,
    Site,
    Values,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.libraries.dotted import last_of
from jupyter_spawnsafe.libraries.schema import RankStart, WorkerApi

_Devices = Literal["one", "several", "unknown", "automatic"]
_AUTOMATIC = "auto"
_TAKES_ALL_DEVICES = (
    "on a machine with several GPUs, a script uses them all and runs whole in each, where the notebook used one; "
    "`devices=1` prevents that"
)


class Ranks(NamedTuple):
    exist: bool
    certain: bool
    are_forked: bool = False


def read_strategy(
    run: Interpreter, api: WorkerApi, chosen: Values, given: dict[str, Values], star_kwargs: Values, site: Site
) -> Ranks:
    """Say whether there are ranks to which the program's objects are sent, and report what cannot start them."""
    assert api.strategy
    names = [name for obj in chosen for name in _names_of(obj)] or [_AUTOMATIC]
    starts: set[RankStart] = set(map(api.strategy, names))
    devices = _count_devices(api, given, star_kwargs)
    is_only_choice = len(starts) == 1
    certain = is_only_choice
    if "by count" in starts and devices & {"several", "unknown"}:
        starts.add("rerun" if _is_script(run) else "fork")
        certain &= devices == {"several"}
    elif "by count" in starts and "automatic" in devices and not _is_script(run):
        run.facts.remark(Remark("any-devices", site, _TAKES_ALL_DEVICES))

    if "rerun" in starts:
        message = f"{api.title} cannot be started in this way from a kernel: each runs the whole program again"
        run.facts.remark(Remark("needs-a-script", site, message, certain, kernel_only=True))
    if "spawn" in starts:
        message = f"{api.title} cannot be spawned from a kernel"
        run.facts.remark(Remark("spawns-in-kernel", site, message, certain, kernel_only=True))
    are_forked = "fork" in starts and note_fork(run, api, certain, site)
    return Ranks(bool(starts & {"fork", "spawn"}), certain, are_forked and "spawn" not in starts)


def note_fork(run: Interpreter, api: WorkerApi, certain: bool, site: Site) -> bool:
    """Report a launcher that needs fork, and say whether it is taken to get it.

    A notebook's is not: both its cures spawn the ranks, so what is sent to them matters.
    """
    message = f"{api.title} {'are' if certain else 'may be'} started by fork here, which Windows lacks"
    run.facts.remark(Remark("needs-fork", site, f"{message}, and which is unsafe on macOS and after CUDA", certain))
    return _is_script(run)


def note_nothing_to_run(run: Interpreter, launch: Launch, site: Site) -> None:
    """Ranks that are given no function can only run the whole program again, whatever their strategy said."""
    run.facts.remarks.pop((launch.made.site.node, "needs-fork"), None)
    message = f"{launch.api.title} get no function here, so each runs the whole program again, which no kernel can"
    run.facts.remark(Remark("needs-a-script", site, message, launch.certain, kernel_only=True))


def _is_script(run: Interpreter) -> bool:
    return run.translation.document.kind == "script"


def _names_of(strategy: Obj) -> list[str]:
    """A strategy's text, or else its start method or its class. One that is computed counts as the default."""
    if isinstance(strategy, Const):
        return strings((strategy,)) or [_AUTOMATIC]
    if isinstance(strategy, Instance) and strategy.origin.endswith("Strategy"):
        return strings(strategy.attrs.get("start_method", ())) or [last_of(strategy.origin)]
    return [_AUTOMATIC]


def _count_devices(api: WorkerApi, given: dict[str, Values], star_kwargs: Values) -> set[_Devices]:
    choices = present(union(*(given.get(name, ()) for name in api.device_counts.split())))
    if not choices:
        return {"unknown" if star_kwargs else "automatic"}
    return set(map(_devices_in, choices))


def _devices_in(choice: Obj) -> _Devices:
    """Read a count, a list of indexes, or either as text."""
    if isinstance(choice, Instance) and choice.kind in ("list", "tuple") and ANY_KEY not in choice.items:
        return "several" if len(choice.items) > 1 else "one"
    if not isinstance(choice, Const):
        return "unknown"
    if choice.value in (None, _AUTOMATIC):
        return "automatic"
    text = str(choice.value)
    if "," in text:
        return "several" if "," in text.strip(", ") else "one"
    if not text.isdigit():
        return "unknown"
    return "several" if int(text) > 1 else "one"
