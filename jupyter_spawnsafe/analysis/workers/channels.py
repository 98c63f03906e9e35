"""Plays out the messages of queues, pipes and a manager's proxies."""

from __future__ import annotations

from jupyter_spawnsafe.analysis.facts import Launch, Trail
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import ANY_KEY, UNKNOWN, Arguments, Site, Values, union
from jupyter_spawnsafe.analysis.workers.processes import Processes, title_of
from jupyter_spawnsafe.libraries.any_library import PROXY, RECEIVING_METHODS, SENDING_METHODS

READERS_RERUN = 2
"""How many of the processes that wait on a channel are played out again for each message from the parent."""


class Channels:
    def __init__(self, run: Interpreter, processes: Processes) -> None:
        self.run = run
        self._processes = processes

    def method(self, launch: Launch, name: str, arguments: Arguments, site: Site) -> Values:
        """The result of a method that sends or receives. Nothing, for any other."""
        if name in RECEIVING_METHODS:
            return self._receive(launch, site)
        if name in SENDING_METHODS or (launch.api is PROXY and not name.startswith("__")):
            self.post(launch, arguments.everything(), site)
            return UNKNOWN
        return ()

    def post(self, launch: Launch, message: Values, site: Site) -> None:
        run, processes = self.run, self._processes
        run.impure(site)
        processes.use(launch, site)
        # What a worker posts outlives that worker.
        messages = launch.owner.items
        run.heap.write_for_good(messages, ANY_KEY, union(messages.everything(), message))
        processes.send(launch, [(Trail(f"{title_of(launch)} message"), message)], "message", site)
        if not run.worker:
            for reader in launch.readers[-READERS_RERUN:]:
                processes.use(reader, site)
                processes.call_run(reader, site)

    def _receive(self, launch: Launch, site: Site) -> Values:
        worker = self.run.worker
        self.run.impure(site)
        self._processes.lifetimes.waited()
        if worker and worker.api.kind == "process" and worker not in launch.readers:
            launch.readers.append(worker)
        return union(launch.owner.items.everything(), UNKNOWN)
