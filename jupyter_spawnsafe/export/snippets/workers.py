"""What a standalone script needs to send computed globals to its workers."""

import importlib
import multiprocessing
import types


class SentGlobal:
    """Travels in the pickle of each new worker, and gives it one global as it is here at that moment."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[object, ...]:
        state = [globals()[self.name]] if self.name in globals() else None
        return SentGlobal, (self.name,), state

    def __setstate__(self, state: list[object]) -> None:
        globals()[self.name] = state[0]


def send_to_workers(*names: str) -> None:
    """Let spawned workers see these globals, as forked workers would."""
    # Every new process takes a copy of this dict along, ahead of its own arguments.
    inherited = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    for name in names:
        inherited[f"global {name}"] = SentGlobal(name)


def send_modules_by_name() -> None:
    """Let a worker import the module that a global holds, since pickle refuses to copy one."""
    multiprocessing.reducer.register(types.ModuleType, lambda module: (importlib.import_module, (module.__name__,)))
