"""Hears from the interpreter what the program does, and keeps or passes on what matters to workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jupyter_spawnsafe.analysis.facts import Launch
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import Event, Obj, Site, Values
from jupyter_spawnsafe.analysis.values.heap import UNSET
from jupyter_spawnsafe.analysis.workers.channels import Channels
from jupyter_spawnsafe.analysis.workers.loaders import Loaders
from jupyter_spawnsafe.analysis.workers.processes import Processes
from jupyter_spawnsafe.libraries.any_library import PROXY


class Activity:
    """The interpreter's `Observer`. That protocol says what each method is told."""

    def __init__(self, run: Interpreter, processes: Processes, loaders: Loaders, channels: Channels) -> None:
        self.run = run
        self.in_place_writes: list[tuple[Event, Launch | None, Values]] = []
        self.training: list[tuple[Event, Launch | None]] = []
        """Each of these two has the moment, and the worker that did it or None for the parent."""
        self._processes = processes
        self._loaders = loaders
        self._channels = channels

    def assigned(self, target: Obj, values: Values, site: Site) -> None:
        launch = self.run.facts.launch_of.get(target)
        if launch and launch.api is PROXY and values != UNSET:
            self._channels.post(launch, values, site)

    def written_in_place(self, values: Values, site: Site) -> None:
        self.in_place_writes.append((self.run.event(site), self.run.worker, values))

    def trains(self, site: Site) -> None:
        self.training.append((self.run.event(site), self.run.worker))

    def handed_over(self, values: Values, site: Site) -> None:
        self._loaders.iterate_within(values, site)

    def raised(self, values: Values) -> None:
        self._processes.raised.append(values)

    @contextmanager
    def loop(self) -> Iterator[Callable[[], None]]:
        """The workers that a loop's iterable uses stay at work until the loop ends."""
        used = self._processes.used
        first = len(used)
        feeding: list[Launch] = []
        yield lambda: feeding.extend(used[first:])
        for launch in feeding:
            launch.busy_times.append(self.run.heap.tick())
