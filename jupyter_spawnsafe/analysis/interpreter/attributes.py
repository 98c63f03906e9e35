"""Reading and writing attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter.inspection import note_inspected
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    ANY_KEY,
    Arguments,
    Bound,
    Class,
    Const,
    Definition,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Site,
    Super,
    Values,
    class_of,
    instances,
    is_enum,
    present,
    union,
    wholes,
)
from jupyter_spawnsafe.analysis.values.copies import derive
from jupyter_spawnsafe.analysis.values.heap import UNSET
from jupyter_spawnsafe.libraries import INHERITED_ONLY, PLAIN_RESULTS, REFUSED_MEMBERS
from jupyter_spawnsafe.libraries.any_library import CONTAINING_ATTRIBUTES
from jupyter_spawnsafe.libraries.dotted import package_of, words
from jupyter_spawnsafe.libraries.schema import OPEN_FILE

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_IDENTIFYING = words("__name__ __qualname__ __code__ __defaults__ __closure__ __doc__ __get__")
_STREAMS = words("sys.stdout sys.stderr sys.stdin")


def origin_of(values: Values) -> str:
    """The library that objects come from."""
    for obj in values:
        if isinstance(obj, External):
            return obj.name
        if isinstance(obj, Instance) and obj.origin:
            return obj.origin
    return ""


def origin_of_result(values: Values) -> str:
    """The origin of new data that is computed from objects. What a queue or a shared array gives is not itself one."""
    origin = origin_of(values)
    return "multiprocessing.result" if origin in INHERITED_ONLY else origin


class Attributes:
    def __init__(self, run: Interpreter) -> None:
        self.run = run

    def get(self, values: Values, name: str, site: Site) -> Values:
        found, opaque = self.lookup(values, name, site)
        if not opaque:
            return found
        part = self.part(opaque, site, name)
        if name in CONTAINING_ATTRIBUTES:
            self.run.heap.write(part.retained, "", opaque)
        for obj in instances(opaque):
            if obj.refused and not obj.refused.read_once and package_of(obj.origin) in REFUSED_MEMBERS:
                part.refused = None if obj.part_of or name.startswith("_") else obj.refused
        part.cls = next((obj for obj in opaque if isinstance(obj, Class) and is_enum(obj)), None)
        return (*found, part)

    def part(self, values: Values, site: Site, attribute: str = "") -> Instance:
        """An attribute, item or view of objects whose insides we cannot see."""
        part = self.run.new(site, origin_of(values))
        part.part_of, part.attribute = values, attribute
        derive(part, values, attribute)
        if attribute and any(obj.refused for obj in instances(values)):
            part.faithful = f"{package_of(part.origin)}.{attribute}" in PLAIN_RESULTS
        return part

    def lookup(self, values: Values, name: str, site: Site) -> tuple[Values, Values]:
        """The values that we know the attribute to have, and the objects where only a library knows."""
        found, opaque = list[Values](), list[Obj]()
        for obj in values:
            if known := self._lookup(obj, name, site):
                found.append(known)
            elif isinstance(obj, Super):
                opaque += obj.receiver
            elif not (isinstance(obj, Const) and obj.value is None):
                opaque.append(obj)
        return union(*found), tuple(opaque)

    def inherited(self, lineage: Sequence[Class], name: str) -> Values:
        """Look a name up along a method resolution order, up to the first class that surely has it."""
        found: Values = ()
        for cls in lineage:
            found = union(present(found), cls.attrs.get(name, UNSET))
            if ABSENT not in found:
                break
        return present(found)

    def special(self, obj: Obj, name: str, site: Site) -> Values:
        """A method that an instance has from a class that we have read."""
        if isinstance(obj, Instance) and obj.cls:
            return self._bind(self.inherited(obj.cls.lineage, name), (obj,), obj.cls, site)
        return ()

    def _lookup(self, obj: Obj, name: str, site: Site) -> Values:
        self.run.shortcuts.complete_for(obj, name)
        own = obj.attrs.get(name, UNSET)
        if isinstance(obj, Definition):
            self._note_look(obj, name, site)
            if name == "__qualname__":
                return present(own) or self.run.const(obj.qualname)
            if name == "__name__":
                return present(own) or self.run.const(obj.qualname.rpartition(".")[2])
        if isinstance(obj, External):
            self.run.facts.namespaces.add(obj.name)
            return union(present(own), self._library_name(f"{obj.name}.{name}", site))
        if name == "__dict__" and obj.allocated:
            return (self.namespace(obj, site),)
        if isinstance(obj, Module):
            return present(own) or self.run.imports.member(obj, name, site)
        if isinstance(obj, Class):
            return self._bind(self.inherited(obj.lineage, name), (), obj, site)
        if isinstance(obj, Super):
            return self._from_super(obj, name, site)
        if ABSENT not in own:
            return own
        own = present(union(own, obj.attrs.get(ANY_KEY, ())))
        if isinstance(obj, Instance):
            return self._from_instance(obj, name, own, site)
        return own

    def _note_look(self, definition: Definition, name: str, site: Site) -> None:
        survives_a_move = isinstance(definition, Class) and name in ("__name__", "__doc__")
        if name in _IDENTIFYING and not survives_a_move:
            note_inspected((definition,), site)
        if name == "__module__" and self.run.worker:
            self.run.facts.module_displays.append(site)

    def _from_instance(self, obj: Instance, name: str, own: Values, site: Site) -> Values:
        """An attribute that the instance itself may lack. `own` is what it has if it does not."""
        if not obj.cls:
            if own or obj.kind != "object":
                return own
            return present(obj.items.get(name, ()))  # A dict with attribute access, as configuration objects are.
        if name == "__class__":
            return (obj.cls,)
        found = union(own, self.special(obj, name, site))
        if found or name.startswith("__"):
            return found
        if fallback := self.special(obj, "__getattr__", site):
            return self.run.calls.call(fallback, Arguments([self.run.const(name)]), site)
        return ()

    def _library_name(self, name: str, site: Site) -> Values:
        if name not in _STREAMS:
            return self.run.external(name)
        stream = self.run.new(site, name)
        stream.refused = OPEN_FILE
        return (stream,)

    def _from_super(self, proxy: Super, name: str, site: Site) -> Values:
        found = []
        for receiver in proxy.receiver:
            cls = class_of(receiver) or proxy.after
            lineage = cls.lineage
            if proxy.after not in lineage:
                lineage = proxy.after.lineage
            members = self.inherited(lineage[lineage.index(proxy.after) + 1 :], name)
            instance = () if receiver is cls else (receiver,)
            found.append(self._bind(members, instance, cls, site))
        return union(*found)

    def _bind(self, members: Values, receiver: Values, cls: Class, site: Site) -> Values:
        bound: list[Values] = []
        for member in members:
            if receiver and isinstance(member, Instance) and member.cls and member.origin == "builtins.property":
                bound.append(self.run.calls.call(member.targets("retained")[:1], Arguments([receiver]), site))
            elif receiver and (getter := self.special(member, "__get__", site)):
                bound.append(self.run.calls.call(getter, Arguments([receiver, (cls,)]), site))
            elif not isinstance(member, Function) or member.binding == "static":
                bound.append((member,))
            elif member.binding == "class":
                bound.append((Bound(member, (cls,), site),))
            elif receiver and member.binding in ("property", "cached"):
                bound.append(self.run.calls.call((member,), Arguments([receiver]), site))
                if member.binding == "cached":
                    self.set(receiver, member.qualname.rpartition(".")[2], bound[-1], site)
            else:
                bound.append((Bound(member, receiver, site) if receiver else member,))
        return union(*bound)

    def namespace(self, obj: Obj, site: Site) -> Instance:
        """`vars(obj)`: a dict whose items are the attributes themselves."""
        view = self.run.new(site, kind="dict")
        view.items, view.retained, view.part_of = obj.attrs, obj.retained, (obj,)
        return view

    def set(self, targets: Values, name: str | None, values: Values, site: Site) -> None:
        """Assign an attribute, or delete it with `UNSET`. `name` is None if it is computed."""
        run = self.run
        values = tuple(self._stored(obj, site) for obj in values)
        write = run.heap.write if len(targets) == 1 and name else run.heap.add
        for target in targets:
            run.shortcuts.complete_for(target, name)
            if isinstance(target, External):
                run.libraries.change_state(f"{target.name}.{name or '*'}", "attribute", site)
                run.heap.add(target.attrs, name or ANY_KEY, values)
            elif isinstance(target, Module):
                run.change_variable(target, name or "*", site)
                write(target.attrs, name or ANY_KEY, values)
            elif target.allocated and not self._set_property(target, name, values, site):
                write(target.attrs, name or ANY_KEY, values)
                self._note_assignment(target, name, values, site)

    def _stored(self, obj: Obj, site: Site) -> Obj:
        """Give a library's module the site that stores it. That line is to blame, and not the import."""
        if isinstance(obj, External) and obj.name in self.run.facts.library_modules and not obj.site:
            return External(obj.name, site)
        return obj

    def _set_property(self, target: Obj, name: str | None, values: Values, site: Site) -> bool:
        """Call the property's setter, and say whether there was one."""
        setters: Values = ()
        if isinstance(target, Instance) and target.cls:
            getters = self.inherited(target.cls.lineage, name or "")
            setters = union(*(getter.attrs.get("setter", ()) for getter in getters))
        self.run.calls.call(present(setters), Arguments([(target,), values]), site)
        return bool(setters)

    def _note_assignment(self, target: Obj, name: str | None, values: Values, site: Site) -> None:
        run = self.run
        run.change((target,), site)
        run.observer.assigned(target, values, site)
        if isinstance(target, Class):
            if not run.worker:
                target.assigned[name] = union(target.assigned.get(name, ()), values)
            for function in values:
                if isinstance(function, Function):
                    function.bound_as_method = True
        elif isinstance(target, Instance):
            run.libraries.attribute_set(target, name or "*", site)
            if self.special(target, "__setattr__", site):
                run.escape(values, site)
            step = f".{target.attribute}" if target.attribute else "[*]"
            for whole in instances(wholes(target.part_of)):
                run.heap.add(whole.retained, f"{step}.{name}", values)
