"""Describe packages as importing makes them, in an interpreter of its own. The answer is kept for later starts."""

from __future__ import annotations

import gc
import os
import pickle
import sys
import warnings
from contextlib import suppress
from importlib import import_module

from jupyter_spawnsafe.runtime.errors import describe, warn
from jupyter_spawnsafe.runtime.library_state.description import Describer, is_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_spawnsafe.runtime.library_state.description import Node, Request, Step

_PATIENCE = 300  # Seconds.
_MARK = b"\0description\0"  # What comes before it was printed as the interpreter started.
_PROGRAM = f"""\
import pickle, sys
sys.path[:], sys.argv[:], question = pickle.load(sys.stdin.buffer)
from {__name__} import answer
answer(*pickle.loads(question))
"""


class Subject:
    """One package to describe."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.request: Request = {}
        self.is_whole = False
        """Whether the request is for all that its imported modules hold."""
        self.dependencies: set[str] = set()
        """The packages that it may change as it is imported."""
        self.calls: set[str] = set()
        """Those of the notebook that lead into it."""


class Baseline:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.modules: dict[str, dict[Step, Node]] = {}
        """The description of each module that could be imported."""
        self.plug_ins: list[str] = []
        """The modules of other packages whose import changes this one. The description includes what they do."""

    def serves(self, subject: Subject) -> bool:
        known = self.subject
        if subject.is_whole:
            # A module that was imported since matters only if a new call may have set something there.
            return known.is_whole and (subject.request.keys() <= known.request.keys() or subject.calls <= known.calls)
        return all(set(names or ()) <= set(known.request.get(name) or ()) for name, names in subject.request.items())


class _Baselines:
    def __init__(self) -> None:
        self._known: dict[str, Baseline] = {}
        self._environment: dict[str, str] = {}

    def of(self, subjects: list[Subject], own_modules: list[str]) -> dict[str, Baseline]:
        """The baseline of each package, by name. The subjects are in the order in which they were imported."""
        known = self._known
        if self._environment != dict(os.environ):  # A worker's import may read it.
            known = {}
        if not all(each.package in known and known[each.package].serves(each) for each in subjects):
            known = _ask(subjects, own_modules)
            self._known, self._environment = known, dict(os.environ)
        return known


def _ask(subjects: list[Subject], own_modules: list[str]) -> dict[str, Baseline]:
    import subprocess
    from multiprocessing import spawn

    from jupyter_spawnsafe.objects import private

    command = [spawn.get_executable(), *private.interpreter_flags(), "-c", _PROGRAM]
    question = pickle.dumps((sys.path, sys.argv, pickle.dumps((subjects, own_modules))))
    try:
        done = subprocess.run(command, input=question, capture_output=True, timeout=_PATIENCE, check=True)
        found: dict[str, Baseline] = pickle.loads(done.stdout.partition(_MARK)[2])
    except (OSError, EOFError, pickle.UnpicklingError, subprocess.SubprocessError) as error:
        why = "it took too long" if isinstance(error, subprocess.TimeoutExpired) else describe(error).split(" '[")[0]
        if isinstance(error, subprocess.CalledProcessError):
            why = f"it ended with status {error.returncode}"
        names = ", ".join(subject.package for subject in subjects)
        warn(f"workers may not see what calls have set in {names}: a new interpreter could not import them ({why})")
        return {subject.package: Baseline(subject) for subject in subjects}
    return found


def answer(subjects: list[Subject], own_modules: list[str]) -> None:
    """The program of the new interpreter."""
    output = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    gc.disable()  # The parent is waiting, and this process ends in a moment.
    for name in own_modules:  # A package may import one, and it must not run again.
        sys.modules[name] = type(sys)(name)
    found: dict[str, Baseline] = {}
    for subject in subjects:
        others = [found[package] for package in subject.dependencies if package in found]
        for name in subject.request:
            with suppress(Exception, SystemExit):  # Then no worker can import it either.
                import_module(name)
        found[subject.package] = Baseline(subject)
        _update(found[subject.package])
        for other in others:
            if _update(other):
                other.plug_ins += [name for name in subject.request if name in sys.modules]
    output.write(_MARK + pickle.dumps(found))
    output.flush()
    os._exit(0)  # As in a forked worker, the packages' exit functions are the parent's to run.


def _update(baseline: Baseline) -> bool:
    """Describe a package again, and return whether a class or a global of it has gained or lost anything."""
    subject = baseline.subject
    request = {name: names for name, names in subject.request.items() if name in sys.modules}
    before, baseline.modules = baseline.modules, Describer(subject.package, request).describe()
    return any(_differs(nodes, baseline.modules[name]) for name, nodes in before.items())


def _differs(before: dict[Step, Node], after: dict[Step, Node]) -> bool:
    """Whether two descriptions differ by more than caches, counters and the submodules that a package has gained."""
    if before == after:
        return False
    for step in before.keys() | after.keys():
        if is_cache(step):
            continue
        if step not in before or step not in after:
            identity = (before.get(step) or after[step])[1]
            if not (type(identity) is tuple and identity[:1] == ("module",)):
                return True
        elif before[step][:2] != after[step][:2]:
            if not (type(before[step][1]) is int and type(after[step][1]) is int):
                return True
        elif _differs(before[step][2], after[step][2]):
            return True
    return False


baselines = _Baselines()
