"""Methods of objects that come from libraries, told apart by their names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter.attributes import origin_of
from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Const,
    Function,
    Instance,
    Site,
    Values,
    constants,
    instances,
    present,
    strings,
    union,
    wholes,
)
from jupyter_spawnsafe.libraries import knowledge as known
from jupyter_spawnsafe.libraries.knowledge import package_of, short, words
from jupyter_spawnsafe.libraries.worker_apis import FRAMEWORK_METHODS, LOADER_HOOKS

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_STRING_METHODS = frozenset(dir(str))
_TEXT_METHODS = frozenset({"lower", "upper", "strip", "lstrip", "rstrip", "startswith", "endswith", "capitalize"})
_HOOKS_OF_OBJECT = words("__exit__ __init_subclass__ __new__ __init__ __post_init__ __setstate__")


def device_in(values: Values) -> str:
    """ "cuda" or "mps", if the values may name such a device."""
    names = strings(union(values, *(obj.attrs.get("device", ()) for obj in instances(values))))
    return next((device for device in ("cuda", "mps") for name in names if name.startswith(device)), "")


def call(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    if name == "__new__" and run.calls.allocating:
        return (run.calls.allocating[-1],)
    if name in _HOOKS_OF_OBJECT:
        return receivers
    if name in _STRING_METHODS and not instances(receivers):
        texts = constants(receivers)
        if name == "format":
            run.builtins.show(arguments.everything(), site)
        if name == "join":
            run.containers.elements(arguments.at(0), site)
        if name in _TEXT_METHODS and texts and not arguments.positional and strings(receivers) == texts:
            return union(*(run.const(getattr(text, name)()) for text in texts)) if "with" not in name else UNKNOWN
        if name in ("split", "splitlines") and texts and not arguments.positional:
            words = union(*(run.const(word) for text in texts for word in str(text).split()))
            return (run.containers.of(words or UNKNOWN, "list", site),)
        return (run.new(site, "builtins.str"),)
    if special := _by_name(run, receivers, name, arguments, site):
        return special

    origin = origin_of(receivers)
    qualified = f"{package_of(origin) or 'unknown'}.{name}"
    _note_effects(run, receivers, qualified, name, arguments, site)
    if known.STORING_METHOD.match(name):
        _store(run, receivers, name, arguments, site)
    if name in known.SELF_METHODS or (name in known.MOVING_METHODS and all(map(is_model, receivers))):
        for obj in instances(receivers):
            obj.shared |= name.startswith("share_memory")
            obj.device = _device_after(obj.device, name, arguments)
        return receivers

    made = run.attributes.part(receivers, site) if name in known.VIEW_METHODS else run.new(site, _result_origin(origin))
    made.device = _device_after("", name, arguments)
    made.lazy = name == "to_iterable_dataset" or any(obj.lazy for obj in instances(receivers))
    made.refusal = known.REFUSED.get(qualified, "")
    if name in ("keys", "values", "items") and package_of(origin) in known.DICT_MAKERS:
        made.refusal = "a dict view"
    if made.lazy or name in known.FLUENT_METHODS or name.startswith("with_"):
        run.heap.write(made.held, "", receivers)
    if made.lazy or not (name in known.DATA_METHODS or package_of(origin) in known.DATA_PACKAGES):
        run.library.keep(made, name, arguments)
    return union((made,), run_task(run, name, arguments, site))


def _result_origin(origin: str) -> str:
    """What a queue or a lock returns is not itself one."""
    return "multiprocessing.result" if short(origin) in known.INHERITED_ONLY else origin


def is_model(obj: object) -> bool:
    """Whether it looks like a torch module, which moves and trains in place."""
    if not isinstance(obj, Instance) or obj.part_of:
        return False
    words = ("torch.nn.", "torchvision.models.", "timm.", "Model", "LightningModule")
    return any(word in obj.origin for word in words) and not obj.origin.endswith("Parameter")


def _device_after(before: str, name: str, arguments: Arguments) -> str:
    if name == "to":
        return device_in(arguments.everything())
    return {"cuda": "cuda", "cpu": ""}.get(name, before)


def _by_name(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    """The few methods whose exact meaning matters. Nothing, for any other."""
    origin = origin_of(receivers)
    if name == "__getstate__":
        return tuple(run.containers.copy(run.attributes.namespace(obj, site), site) for obj in instances(receivers))
    if name == "__setattr__":
        return run.builtins.call("setattr", arguments.prepend(receivers), site)
    if name == "__getitem__":
        return run.library.item_of(receivers, arguments.at(0), site)
    if name == "__get__":
        return run.builtins.call("types.MethodType", arguments.prepend(receivers), site)
    if name.startswith(("from_", "load_from_")) and (classes := [cls for cls in receivers if isinstance(cls, Class)]):
        run.impure(site)
        return tuple(run.calls.instantiate(cls, Arguments(keywords=arguments.keywords), site) for cls in classes)
    if name == "prepare" and package_of(origin) == "accelerate":
        several = (run.containers.sequence(arguments.positional, "tuple", site, arguments.rest),)
        return arguments.at(0) if len(arguments.positional) == 1 else several
    if name in ("enter_context", "enter_async_context"):
        return run.calls.method(arguments.at(0), "__enter__", Arguments(), site)
    if name == "run_in_executor":
        if any(obj.launch for obj in instances(arguments.at(0))):
            future = run.calls.method(arguments.at(0), "submit", arguments.after(1), site)
        else:
            future = run_task(run, "submit", arguments.after(1), site)
        return union(*(obj.attrs.get("<result>", ()) for obj in future), UNKNOWN)
    if name == "save_hyperparameters":
        for obj in instances(receivers):
            settings = run.new(site)
            settings.attrs.update({key: v for key, v in run.frame.attrs.items() if obj not in v})
            run.heap.write(obj.attrs, "hparams", (settings,))
        return UNKNOWN
    if name in ("get", "result") and (results := union(*(present(o.attrs.get("<result>", ())) for o in receivers))):
        return results
    if name == "start" and short(origin) in ("threading.Thread", "threading.Timer"):
        return union(*(run.tasks.run_target(obj, site) for obj in instances(receivers)), UNKNOWN)
    if package_of(origin) == "argparse":
        return _argparse(run, receivers, name, arguments, site)
    return ()


def _argparse(run: Interpreter, parsers: Values, name: str, arguments: Arguments, site: Site) -> Values:
    run.impure(site)
    if name == "add_argument" and (flags := strings(union(*arguments.positional))):
        option = (strings(arguments.keywords.get("dest", ())) or [max(flags, key=len)])[0]
        for parser in instances(parsers):
            run.heap.write(
                parser.items, option.lstrip("-").replace("-", "_"), arguments.keywords.get("default", UNKNOWN)
            )
        return UNKNOWN
    if name != "parse_args":
        return ()
    options = run.new(site, "types.Namespace")
    from_command_line = () if run.containers.exact(arguments.at(0, "args")) == [] else UNKNOWN
    for parser in instances(parsers):
        # A default that is text goes through the option's `type`.
        options.attrs.update(
            {k: union(UNKNOWN if strings(v) else v, from_command_line) for k, v in parser.items.items()}
        )
    return (options,)


def _note_effects(
    run: Interpreter, receivers: Values, qualified: str, name: str, arguments: Arguments, site: Site
) -> None:
    origin = origin_of(receivers)
    if (
        all(isinstance(obj, Function | Const) for obj in receivers)
        or name in known.PATH_ALGEBRA
        or name in _TEXT_METHODS
    ):
        return
    if known.is_pure(origin) and package_of(origin) != "pathlib":
        if package_of(origin) not in known.IMMUTABLE_PACKAGES and origin != "builtins.str":
            run.change(receivers, site, certain=False)
        return
    run.impure(site, qualified)
    if known.may_write_modules(qualified):
        run.effects.prepares.add("files")
    if short(origin) in known.STATE_HANDLES and known.LIKELY_SETTER.match(name):
        run.side_effects.change_state(origin, "call", site)
    if name.endswith("_") and not name.endswith("__") and name not in known.SELF_METHODS:
        run.tasks.written_in_place(receivers, site)
    if name in known.TRAINING_METHODS:
        run.tasks.trains(site)
    if name in FRAMEWORK_METHODS:
        call_hooks(run, union(receivers, arguments.everything()), site)
    if name not in known.VIEW_METHODS:
        run.change(receivers, site, certain=False)
        run.workers.hand_over(receivers, site)
    run.library.expose(qualified, arguments, site)


def call_hooks(run: Interpreter, values: Values, site: Site) -> None:
    """Call the methods through which a training framework gets its loaders."""
    for obj in instances(values):
        for hook in LOADER_HOOKS if obj.cls and obj.origin else ():
            loaders = run.calls.call(run.attributes.special(obj, hook, site), Arguments([UNKNOWN]), site)
            run.workers.hand_over(loaders, site)


def _store(run: Interpreter, receivers: Values, name: str, arguments: Arguments, site: Site) -> None:
    if name in known.DATA_METHODS:
        return
    run.change(receivers, site)
    given = arguments.everything()
    if name in ("extend", "update"):
        given = union(*(run.containers.contents((obj,)) or (obj,) for obj in given))
    for keeper in wholes(receivers):
        if keeper.born:
            run.heap.add(keeper.held, "[*]" if name in known.MUTATORS else f".<given to {name}>", given)


def run_task(run: Interpreter, name: str, arguments: Arguments, site: Site) -> Values:
    """Run the function given to a thread pool or to asyncio, with its real arguments."""
    if name not in ("submit", "asyncio.to_thread") or not any(isinstance(o, Function | Bound) for o in arguments.at(0)):
        return ()
    future = run.new(site, "concurrent.Future")
    run.heap.write(future.attrs, "<result>", run.calls.call(arguments.at(0), arguments.after(1), site))
    return (future,)
