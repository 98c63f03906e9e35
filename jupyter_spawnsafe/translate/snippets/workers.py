"""What a standalone script needs to send computed globals to its workers."""

import importlib
import multiprocessing
import pickle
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


def receive_global(name: str, value: object) -> None:
    # A function that arrives by value has a copy of the script's globals. Those that were imported have the original.
    globals()[name] = receive_global.__globals__[name] = value


class GlobalByValue:
    """Travels in the pickle of each new worker, and gives it one global as it is here at that moment."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[object, ...]:
        return (receive_global, (self.name, globals()[self.name])) if self.name in globals() else (str, ())


def send_to_workers_of(package: str, *names: str) -> None:
    """Let the workers that this copy of `multiprocessing` spawns see these globals, as forked workers would."""
    inherited = importlib.import_module(package).current_process()._config
    for name in names:
        inherited[f"global {name}"] = GlobalByValue(name)


class SentAttribute:
    """Travels in the pickle of each new worker, and gives it one attribute of a class as it is here at that moment."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __reduce__(self) -> tuple[object, ...]:
        owner, name = self.path.split(".")
        attributes = vars(globals().get(owner, object))
        return SentAttribute, (self.path,), [attributes[name]] if name in attributes else None

    def __setstate__(self, state: list[object]) -> None:
        owner, name = self.path.split(".")
        setattr(globals()[owner], name, state[0])


def send_class_attributes(*paths: str) -> None:
    """Let spawned workers see these attributes, each named `Class.attribute`, as forked workers would."""
    inherited = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    for path in paths:
        inherited[f"attribute {path}"] = SentAttribute(path)


class SentRandomState:
    """Travels in the pickle of each new worker, and gives it a generator's state as it is here at that moment."""

    def __init__(self, module: str, getter: str, setter: str) -> None:
        self.module, self.getter, self.setter = module, getter, setter

    def __reduce__(self) -> tuple[object, ...]:
        state = getattr(importlib.import_module(self.module), self.getter)()
        return SentRandomState, (self.module, self.getter, self.setter), pickle.dumps(state)

    def __setstate__(self, state: bytes) -> None:
        getattr(importlib.import_module(self.module), self.setter)(pickle.loads(state))


def send_random_state(module: str, getter: str, setter: str) -> None:
    """Let spawned workers draw from a library's generator what forked workers would."""
    inherited = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    inherited[f"generator {module}"] = SentRandomState(module, getter, setter)


def send_modules_by_name() -> None:
    """Let a worker import the module that a global holds, since pickle refuses to copy one."""
    multiprocessing.reducer.register(types.ModuleType, lambda module: (importlib.import_module, (module.__name__,)))
