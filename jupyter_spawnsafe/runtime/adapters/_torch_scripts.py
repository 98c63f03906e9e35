"""TorchScript's modules, functions and methods, which are saved and loaded.

A saved module lacks what Python set on it, and its tensors are copies. So both are sent beside it.
"""

from __future__ import annotations

import io
import warnings

import torch

from jupyter_spawnsafe.runtime.pickling.base import update_attributes
from jupyter_spawnsafe.runtime.pickling.reducers import instances
from jupyter_spawnsafe.runtime.process import cpython_layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Extras = dict[str, tuple[dict[str, Any], dict[str, Any]]]
    """For the name of each submodule: its tensors, and its attributes in Python."""

# Private: a traced module, or one of a subclass of ScriptModule, is a shell around the module in this attribute.
_ACTUAL = "_actual_script_module"
# Private: the module in C++, and the tables that loading makes of it.
_MADE_BY_LOADING = ("_c", "_concrete_type", "_initializing", "_parameters", "_buffers", "_modules")
_COMPILED_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_JIT: Any = torch.jit


def reduce(pickler: Any, script: Any) -> Any:
    if isinstance(script, torch.ScriptMethod):
        return getattr, (_module_of(script), script.name)
    if isinstance(script, _JIT.ScriptFunction):
        attributes = {"name": script.name, "qualified_name": script.qualified_name, **_python_attributes(script)}
        return instances.with_attributes(_load, (script.save_to_buffer(),), attributes)
    if _ACTUAL in vars(script):
        attributes = {name: value for name, value in vars(script).items() if not _is_compiled(value)}
        return instances.with_attributes(object.__new__, (type(script),), attributes)
    if "_c" not in vars(script):
        return NotImplemented
    return _reduce_module(script)


def _module_of(method: Any) -> Any:
    """A method knows only its module in C++. The one in Python keeps the methods that it has handed out."""
    for holder in cpython_layout.holders_of(method):
        if issubclass(type(holder), _JIT.ScriptModule) and vars(holder).get(method.name) is method:
            return holder
    return _JIT._recursive.wrap_cpp_module(method.owner)  # Private: it gives a module in C++ its face in Python.


def _reduce_module(module: Any) -> Any:
    extras: Extras = {name: (_tensors(part), _python_attributes(part)) for name, part in module.named_modules()}
    for tensors, _ in extras.values():
        for tensor in tensors.values():
            if tensor.device.type != "cpu":
                raise instances.LeftBehindError(f"a scripted module on {tensor.device} cannot be sent to a worker")
    return _load, (module._c.save_to_buffer(),), extras, None, None, _fill


def _tensors(module: Any) -> dict[str, Any]:
    named = [*module._parameters.items(), *module._buffers.items()]
    return {name: tensor for name, tensor in named if tensor is not None}


def _is_compiled(value: object) -> bool:
    return isinstance(value, torch.ScriptMethod)


def _python_attributes(script: object) -> dict[str, Any]:
    attributes = {}
    for name, value in vars(script).items():
        if name not in _MADE_BY_LOADING and name not in _COMPILED_HOOKS and not _is_compiled(value):
            attributes[name] = value
    for name in _COMPILED_HOOKS:
        hooks = vars(script).get(name, {})
        if not all(isinstance(hook, _JIT.ScriptFunction) for hook in hooks.values()):
            attributes[name] = hooks
    return attributes


def _load(saved: bytes) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That TorchScript is deprecated is for the code that chose it to hear.
        return _JIT.load(io.BytesIO(saved))


def _fill(module: Any, extras: Extras) -> None:
    parts = dict(module.named_modules())
    for name, (tensors, attributes) in extras.items():
        for key, tensor in tensors.items():
            parts[name]._c.setattr(key, tensor)
        update_attributes(parts[name], attributes)
