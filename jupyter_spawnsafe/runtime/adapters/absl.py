"""absl's flags, which refuse to be pickled: those that the user defined, and the values of all."""

from __future__ import annotations

import sys
from importlib import import_module

from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls
from jupyter_spawnsafe.runtime.pickling.reducers import instances
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MODULE = "absl.flags"


def _installed_definers(flags: Any) -> dict[int, str]:
    """By a flag's id, the installed module that defined it, and whose import in a worker defines it again."""
    from jupyter_spawnsafe.runtime.process.user_modules import is_installed

    modules = flags.flags_by_module_dict()
    installed = [name for name in modules if name in sys.modules and name != "__main__" and is_installed(name)]
    return {id(flag): name for name in installed for flag in modules[name]}


def _read_flags(library: Any) -> Any:
    flags = library.FLAGS
    definers = _installed_definers(flags)
    own, changed = {}, []
    for name in flags:
        flag = flags[name]
        if id(flag) not in definers:
            own[name] = (flag, flags.find_module_defining_flag(name))
        elif name == flag.name:
            is_changed = flag.present or not flag.using_default_value
            changed.append((definers[id(flag)], name, is_changed, flag.default, flag.value, flag.present))
    return own, changed, flags.is_parsed(), flags.is_gnu_getopt()


def _set_flags(library: Any, state: Any) -> None:
    own, changed, is_parsed, is_gnu = state
    flags = library.FLAGS
    for name, (flag, module) in own.items():
        if name not in flags and name != flag.short_name:  # That comes with the long one.
            flags[name] = flag
            if module is not None and name == flag.name:
                flags.register_flag_by_module(module, flag)
    for module, name, is_changed, default, value, present in changed:
        import_module(module)  # Code may read its flag without importing it.
        flag = flags[name]
        if is_changed or flag.default != default:
            flag.default, flag.value, flag.present = default, value, present
            flag.using_default_value = not is_changed
    flags.set_gnu_getopt(is_gnu)
    if is_parsed:
        flags.mark_as_parsed()


def _reduce_values(pickler: Any, flags: Any) -> Any:
    library = sys.modules[_MODULE]
    return (getattr, (library, "FLAGS")) if flags is library.FLAGS else instances.copy(flags)


def _reduce_flag(pickler: Any, flag: Any) -> Any:
    module = _installed_definers(sys.modules[_MODULE].FLAGS).get(id(flag))
    return instances.copy(flag) if module is None else (_find_flag, (module, flag.name))


def _find_flag(module: str, name: str) -> Any:
    import_module(module)
    return import_module(_MODULE).FLAGS[name]


tables.family_reducers["absl.flags._flagvalues.FlagValues"] = _reduce_values
tables.family_reducers["absl.flags._flag.Flag"] = _reduce_flag
tables.settings.append(tables.Setting(_MODULE, "absl's flags", _read_flags, _set_flags))
carried_calls.update(["absl.flags.*"])
