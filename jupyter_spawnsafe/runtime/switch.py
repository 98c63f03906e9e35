"""Turn the reducers on and off."""

from __future__ import annotations

import multiprocessing
import sys

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime import adapters, self_test
from jupyter_spawnsafe.runtime.errors import UnsupportedPythonError
from jupyter_spawnsafe.runtime.launch import revival
from jupyter_spawnsafe.runtime.launch.last_start import last_start
from jupyter_spawnsafe.runtime.process import state, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def enable(*, saves: bool = False, preload: bool | None = None, exclude: Iterable[str] = ()) -> None:
    """Make spawned workers see what forked ones would. A second call replaces the options of the first.

    `saves` lets `torch.save`, `pickle.dump` and `joblib.dump` write lambdas and local classes, in files that are
    tied to this version of Python. `preload` says whether to keep spare interpreters ready; by default they start once
    workers keep being restarted. `exclude` names globals never to send.
    """
    names = _names_of_globals(exclude)
    adapters.uninstall()
    missing = private.missing()
    if missing:
        disable()
        raise UnsupportedPythonError(
            f"Python {sys.version.split()[0]} lacks {', '.join(missing)}, which the reducers need. Nothing was changed."
        )
    failure = self_test.failure()
    if failure:
        disable()
        raise UnsupportedPythonError(
            f"Python {sys.version.split()[0]} is newer than this release of the reducers, and they fail their "
            f"self-test on it ({failure}). Nothing was changed. Upgrade jupyter-spawnsafe, or use an older Python."
        )
    streams.note_front_end()
    adapters.install(adapters.available(), saves=saves, exclude=names)
    _set_preload(preload)
    revival.revive()


def disable() -> None:
    """Put back everything that `enable` replaced. Workers that are running go on as they started."""
    adapters.uninstall()
    _set_preload(False)


def is_enabled() -> bool:
    return state.switch.enabled


def status() -> str:
    if not state.switch.enabled:
        return "The reducers are off."
    flags = _flags()
    method = multiprocessing.get_start_method(allow_none=True) or private.default_start_method()
    lines = [f"The reducers are on with {flags}." if flags else "The reducers are on.", f"Start method: {method}"]
    if state.switch.preload is not False:
        from jupyter_spawnsafe.runtime.launch.preload import spares

        lines.append(spares.status())
    return "\n".join(lines + last_start.lines())


def _flags() -> str:
    flags = []
    if state.switch.saves:
        flags.append("--saves")
    if state.switch.preload is not None:
        flags.append("--preload" if state.switch.preload else "--no-preload")
    if state.switch.exclude:
        flags += ["--exclude", *sorted(state.switch.exclude)]
    return " ".join(flags)


def _names_of_globals(exclude: Iterable[str]) -> frozenset[str]:
    names = frozenset([exclude] if isinstance(exclude, str) else exclude)
    wrong = sorted(repr(name) for name in names if not (isinstance(name, str) and _is_dotted_name(name)))
    if wrong:
        raise ValueError(f"exclude takes the names of globals, not {', '.join(wrong)}")
    return names


def _is_dotted_name(text: str) -> bool:
    return all(step.isidentifier() for step in text.split("."))


def _set_preload(preload: bool | None) -> None:
    before = state.switch.preload
    state.switch.preload = None if preload is None else bool(preload)
    if state.switch.preload is before or (before is False and not preload):
        return
    from jupyter_spawnsafe.runtime.launch.preload import spares

    spares.dismiss()
    if preload:
        spares.start()
