"""Methods of objects that come from libraries, told apart by their names."""

from __future__ import annotations

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.interpreter.attributes import origin_of, origin_of_result
from jupyter_spawnsafe.analysis.interpreter.container_methods import DICT_VIEW
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models import command_line, given, threads
from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Arguments,
    Class,
    Const,
    Function,
    Instance,
    Obj,
    Site,
    Values,
    constants,
    instances,
    strings,
    union,
    wholes,
)
from jupyter_spawnsafe.analysis.values.copies import derive, note_view, spoil
from jupyter_spawnsafe.libraries import any_library
from jupyter_spawnsafe.libraries.dotted import package_of, short, words

_STRING_METHODS = frozenset(dir(str))
_FOLDED_METHODS = words("lower upper strip lstrip rstrip capitalize")
_TEXT_METHODS = _FOLDED_METHODS | {"startswith", "endswith"}
_HOOKS_OF_OBJECT = words("__exit__ __init_subclass__ __new__ __init__ __post_init__ __setstate__")


def call(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    if name == "__new__" and run.calls.allocating:
        return (run.calls.allocating[-1],)
    if name in _HOOKS_OF_OBJECT:
        return receivers
    if name in _STRING_METHODS and not any(isinstance(obj, Instance | Class) for obj in receivers):
        return _string_method(run, receivers, name, arguments, site)
    return (
        _python_method(run, receivers, name, arguments, site)
        or _framework_method(run, receivers, name, arguments, site)
        or _opaque_method(run, receivers, name, arguments, site)
    )


def is_modelled(origin: str, name: str) -> bool:
    """Whether all that a method does with its arguments is followed."""
    if name in _HOOKS_OF_OBJECT or name in ("__enter__", "enter_context", "enter_async_context", "run_in_executor"):
        return True
    return f"{package_of(origin)}.{name}" in libraries.STORES_PARTIALS


def device_in(values: Values) -> str:
    """The accelerator that the values may name, or an empty string."""
    of_device_objects = (obj.attrs.get("device", ()) for obj in instances(values))
    names = strings(union(values, *of_device_objects))
    for device in any_library.ACCELERATORS:
        if any(name.startswith(device) for name in names):
            return device
    return ""


def is_model(obj: Obj) -> bool:
    """Whether it looks like a model, which moves and trains in place."""
    return isinstance(obj, Instance) and not obj.part_of and libraries.makes_model(obj.origin)


def call_loader_hooks(run: Interpreter, values: Values, site: Site) -> None:
    """Call the methods through which a training framework gets its loaders."""
    for obj in instances(values):
        if obj.cls and obj.origin:
            for hook in any_library.LOADER_HOOKS:
                loaders = run.calls.call(run.attributes.special(obj, hook, site), Arguments([UNKNOWN]), site)
                run.observer.handed_over(loaders, site)


def _string_method(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    if name == "format":
        run.show(arguments.everything(), site)
    if name == "join":
        run.containers.elements(arguments.at(0), site)
    texts = constants(receivers)
    if texts and not arguments.positional:
        if name in _FOLDED_METHODS and strings(receivers) == texts:
            return union(*(run.const(getattr(text, name)()) for text in texts))
        if name in ("split", "splitlines"):
            pieces = union(*(run.const(piece) for text in texts for piece in str(text).split()))
            return (run.containers.of(pieces or UNKNOWN, "list", site),)
    return (run.new(site, "builtins.str"),)


def _python_method(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    """The methods of Python and its standard library whose exact meaning matters. Nothing, for any other."""
    origin = origin_of(receivers)
    if name == "__getstate__":
        return tuple(run.containers.copy(run.attributes.namespace(obj, site), site) for obj in instances(receivers))
    if name == "__setattr__":
        return run.libraries.function("builtins.setattr", arguments.prepend(receivers), site)
    if name == "__getitem__":
        return run.libraries.item_of(receivers, arguments.at(0), site)
    if name == "__get__":
        return run.libraries.function("types.MethodType", arguments.prepend(receivers), site)
    if name in ("enter_context", "enter_async_context"):
        return run.calls.method(arguments.at(0), "__enter__", Arguments(), site)
    if name == "run_in_executor":
        if any(obj.launched_at for obj in instances(arguments.at(0))):
            future = run.calls.method(arguments.at(0), "submit", arguments.after(1), site)
        else:
            future = threads.submit(run, arguments.after(1), site)
        return union(threads.result_of(future), UNKNOWN)
    if name in ("get", "result") and (results := threads.result_of(receivers)):
        return results
    if name == "start" and short(origin) in ("threading.Thread", "threading.Timer"):
        return union(*(threads.run_target(run, obj, site) for obj in instances(receivers)), UNKNOWN)
    if package_of(origin) == "argparse":
        return command_line.parser_method(run, receivers, name, arguments, site)
    return ()


def _framework_method(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    """The methods of other libraries whose exact meaning matters. Nothing, for any other."""
    classes = [cls for cls in receivers if isinstance(cls, Class)]
    if classes and name.startswith(any_library.CONSTRUCTOR_PREFIXES):
        run.impure(site)
        return tuple(run.calls.instantiate(cls, Arguments(keywords=arguments.keywords), site) for cls in classes)
    if _qualified(receivers, name) in libraries.RETURNS_ARGUMENTS:
        if len(arguments.positional) == 1:
            return arguments.at(0)
        return (run.containers.sequence(arguments.positional, "tuple", site, arguments.star_args),)
    if _qualified(receivers, name) in libraries.STORES_PARTIALS and len(aliases := strings(arguments.at(0))) == 1:
        run.impure(site)
        stored = run.libraries.function("functools.partial", arguments.after(1), site)
        for obj in instances(receivers):
            run.heap.write(obj.attrs, aliases[0], stored)
        run.change(receivers, site)
        return UNKNOWN
    if attribute := any_library.SAVES_LOCALS.get(name):
        for obj in instances(receivers):
            saved = run.new(site)
            variables = {key: values for key, values in run.frame.attrs.items() if obj not in values}
            run.heap.write_all(saved.attrs, variables)
            run.heap.write(obj.attrs, attribute, (saved,))
        return UNKNOWN
    return ()


def _opaque_method(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    returned = _note_effects(run, receivers, name, arguments, site)
    if any_library.STORING_METHOD.match(name) and name not in any_library.DATA_METHODS:
        _store(run, receivers, name, arguments, site)
    moves_model = name in any_library.MOVING_METHODS and all(map(is_model, receivers))
    if moves_model or name in any_library.SELF_METHODS:
        for obj in instances(receivers):
            obj.shared |= name in any_library.SHARING_METHODS
            obj.device = _device_after(obj.device, name, arguments)
        return receivers
    made = _result(run, receivers, name, arguments, site)
    note_view(made, _qualified(receivers, name), receivers)
    stores_objects = origin_of(receivers) in libraries.STORES_OBJECTS
    derive(made, receivers, name, union(given.data_among(name, arguments), returned) if stores_objects else ())
    if given.makes_unfaithful(_qualified(receivers, name), arguments):
        made.faithful = False
    if _qualified(receivers, name) in libraries.SPOILS_ARGUMENTS:
        spoil(receivers, made)
    if not made.faithful:
        for obj in instances(receivers):
            obj.lent.setdefault(site, made)
    if name == "submit":
        return (made, *threads.submit(run, arguments, site))
    return (made,)


def _result(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Instance:
    origin = origin_of(receivers)
    if name in any_library.VIEW_METHODS:
        made = run.attributes.part(receivers, site)
    else:
        made = run.new(site, origin_of_result(receivers))
    made.device = _device_after("", name, arguments)
    made.lazy = name in any_library.LAZY_METHODS or any(obj.lazy for obj in instances(receivers))
    made.refused = libraries.REFUSED.get(_qualified(receivers, name))
    if made.refused and any(obj.refused and not obj.refused.reducers_send for obj in instances(receivers)):
        made.refused = made.refused._replace(reducers_send=False)
    made.may_be = DICT_VIEW if name in ("keys", "values", "items") else None
    if made.may_be and origin in libraries.RETURNS_DICTS:
        made.refused = DICT_VIEW
    if made.lazy or name in any_library.FLUENT_METHODS or name.startswith("with_"):
        run.heap.write(made.retained, "", receivers)
    uses_on_the_spot = name in any_library.DATA_METHODS or libraries.RETURNS_DATA.has_all_of(package_of(origin))
    if made.lazy or not uses_on_the_spot:
        given.keep(run, made, name, arguments)
    return made


def _qualified(receivers: Values, name: str) -> str:
    """`package.method`, as the libraries' files name a method."""
    return f"{package_of(origin_of(receivers)) or 'unknown'}.{name}"


def _device_after(before: str, name: str, arguments: Arguments) -> str:
    if name == "to":
        return device_in(arguments.everything())
    return any_library.DEVICE_AFTER.get(name, before)


def _note_effects(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    """Do what a method may do besides giving its result. Give what the functions that it is given return."""
    if name in any_library.PATH_ALGEBRA or name in _TEXT_METHODS:
        return ()
    if all(isinstance(obj, Function | Const) for obj in receivers):
        return ()
    origin = origin_of(receivers)
    # Making a path is pure, but its methods go to the disk.
    if libraries.is_pure(origin) and package_of(origin) != "pathlib":
        if origin not in libraries.IMMUTABLE:
            run.change(receivers, site, certain=False)
            given.let_escape(run, origin, arguments.everything(), site)
        return ()
    qualified = _qualified(receivers, name)
    run.impure(site, qualified)
    if libraries.may_write_modules(qualified):
        run.effects.prepares.add("files")
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in any_library.SELF_METHODS
    if is_in_place or given.may_write_array(run, origin, site):
        run.observer.written_in_place(receivers, site)
    if name in any_library.TRAINING_METHODS:
        run.observer.trains(site)
    if name in any_library.FRAMEWORK_METHODS:
        call_loader_hooks(run, union(receivers, arguments.everything()), site)
    if name not in any_library.VIEW_METHODS:
        run.change(receivers, site, certain=False)
        run.observer.handed_over(receivers, site)
    return given.expose(run, qualified, arguments, site)


def _store(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> None:
    """Let the receivers, and all that they are parts of, keep the arguments."""
    run.change(receivers, site)
    stored = arguments.everything()
    if name in ("extend", "update"):
        stored = union(*(run.containers.contents((obj,)) or (obj,) for obj in stored))
    step = "[*]" if name in any_library.MUTATORS else f".<given to {name}>"
    for keeper in wholes(receivers):
        if keeper.allocated:
            run.heap.add(keeper.retained, step, stored)
