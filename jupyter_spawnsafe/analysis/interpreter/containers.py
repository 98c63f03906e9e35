"""Lists, tuples, sets, dicts and iterators, with constant keys and indexes kept apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter import container_methods
from jupyter_spawnsafe.analysis.interpreter.attributes import origin_of
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    KEYS,
    REST,
    UNKNOWN,
    Arguments,
    Class,
    External,
    Instance,
    Kind,
    Obj,
    Site,
    Values,
    constants,
    instances,
    is_plain_data,
    present,
    union,
)
from jupyter_spawnsafe.analysis.values.heap import UNSET

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

MOST_UNROLLED = 16
MOST_INDEXED = 64


def is_container(obj: Obj) -> bool:
    return isinstance(obj, Instance) and obj.kind != "object"


class Containers:
    def __init__(self, run: Interpreter) -> None:
        self.run = run

    def of(self, values: Values, kind: Kind, site: Site) -> Instance:
        return self.sequence([], kind, site, values)

    def sequence(self, elements: list[Values], kind: Kind, site: Site, rest: Values = ()) -> Instance:
        made = self.run.new(site, kind=kind)
        if kind == "set":
            self.run.builtins.tell_apart(union(*elements, rest), site)
        if len(elements) > MOST_INDEXED:
            elements, rest = [], union(*elements, rest)
        for key, values in (*enumerate(elements), *([(REST, rest)] if rest else [])):
            self.run.heap.write(made.items, key, values)
        return made

    def copy(self, source: Instance, site: Site) -> Instance:
        made = self.run.new(source.site if source.refusal else site, source.origin, source.kind)
        made.cls, made.refusal, made.device = source.cls, source.refusal, source.device
        for old, new in ((source.items, made.items), (source.attrs, made.attrs), (source.held, made.held)):
            for key, values in old.items():
                self.run.heap.write(new, key, values)
        return made

    def contents(self, values: Values) -> Values:
        """The elements of sequences and the values of dicts."""
        return present(union(*(v for obj in instances(values) for key, v in obj.items.items() if key is not KEYS)))

    def exact(self, values: Values) -> list[Values] | None:
        """What iteration gives, in order, if that is known."""
        obj = values[0] if len(values) == 1 else None
        if not isinstance(obj, Instance) or obj.kind == "object" or obj.cls or obj.possible_changes:
            return None
        if REST in obj.items or KEYS in obj.items or any(ABSENT in element for element in obj.items.values()):
            return None
        return [self.run.const(key) for key in obj.items] if obj.kind == "dict" else list(obj.items.values())

    def rounds(self, values: Values, site: Site) -> list[Values] | Values:
        """For a loop: each element, if there are few, or else all of them as one."""
        elements, each = self.elements(values, site), self.exact(values)
        few = each and len(each) <= (MOST_UNROLLED if self.run.repeating == 0 else 4) and self.run.repeating < 3
        return each if each and few else elements

    def keys(self, obj: Instance) -> Values:
        known = (self.run.const(key) for key in obj.items if key is not REST and key is not KEYS)
        return union(*known, present(obj.items.get(KEYS, ())), UNKNOWN if REST in obj.items else ())

    def elements(self, values: Values, site: Site) -> Values:
        run, found, opaque = self.run, list[Values](), list[Obj]()
        for obj in values:
            if method := run.attributes.special(obj, "__iter__", site):
                iterators = run.calls.call(method, Arguments(), site)
                found.append(self.elements(tuple(it for it in iterators if is_container(it)), site))
                for iterator in iterators:
                    found.append(run.calls.call(run.attributes.special(iterator, "__next__", site), Arguments(), site))
            elif isinstance(obj, Instance) and obj.launch and obj.launch.api.kind == "loader":
                found.append(run.tasks.batches(obj.launch, site))
            elif isinstance(obj, Instance) and obj.kind != "object":
                if obj.kind == "set":
                    run.impure(site)  # The order of a set of strings differs between processes.
                if obj.kind == "iterator":
                    run.change((obj,), site)
                    run.workers.hand_over(obj.held.everything(), site)
                found.append(self.keys(obj) if obj.kind == "dict" else obj.items.everything())
                found.append(UNKNOWN if obj.possible_changes else ())
            else:
                opaque.append(obj)
        return union(*found, self.get_item(tuple(opaque), UNKNOWN, site)) or UNKNOWN

    def unpack(self, values: Values, count: int, site: Site, *, exactly: bool) -> list[Values]:
        rows, loose = list[list[Values]](), list[Obj]()
        for obj in values:
            each = self.exact((obj,))
            if exactly and each is not None and len(each) == count:
                rows.append(each)
            else:
                loose.append(obj)
        if loose:
            rows.append([self.elements(tuple(loose), site)] * count)
        return [union(*(row[index] for row in rows)) or UNKNOWN for index in range(count)]

    def spread(self, values: Values, into: Arguments, site: Site) -> None:
        """`*values`."""
        each = self.exact(values)
        if each is not None and not into.rest:
            into.positional += each
        else:
            into.rest = union(into.rest, self.elements(values, site))

    def spread_keywords(self, values: Values, into: Arguments) -> None:
        """`**values`. A keyword that may be missing has `ABSENT` among its values."""
        dicts = [obj for obj in instances(values) if obj.kind == "dict"]
        for name in dict.fromkeys(key for obj in dicts for key in obj.items if isinstance(key, str)):
            into.keywords[name] = union(*(obj.items.get(name, UNSET) for obj in dicts))
        unread = UNKNOWN if len(dicts) < len(values) else ()
        into.more = present(union(into.more, unread, *(obj.items.get(REST, ()) for obj in dicts)))

    def item(self, obj: Instance, keys: Values) -> Values:
        """What a container holds under these keys; with `ABSENT` if it may hold nothing there."""
        known, unread = constants(keys), UNKNOWN if obj.possible_changes and obj.kind != "dict" else ()
        if known is None or (obj.kind != "dict" and REST in obj.items and known != [0]) or unread:
            return union(self.contents((obj,)), unread, UNSET)
        if obj.kind != "dict":
            known = [key + len(obj.items) if isinstance(key, int) and key < 0 else key for key in known]
        return union(*(obj.items.get(key, UNSET) for key in known), present(obj.items.get(REST, ())))

    def get_item(self, values: Values, keys: Values, site: Site) -> Values:
        run, found, opaque = self.run, list[Values](), list[Obj]()
        for obj in values:
            if method := run.attributes.special(obj, "__getitem__", site):
                found.append(run.calls.call(method, Arguments([keys]), site))
            elif isinstance(obj, Instance) and obj.kind != "object":
                found.append(container_methods.with_default(run, obj, keys, site))
            elif isinstance(obj, Class) or (isinstance(obj, External) and obj.name != "os.environ"):
                found.append((obj,))
            else:
                opaque.append(obj)
        return union(*found, run.library.item_of(tuple(opaque), keys, site) if opaque else ())

    def slice(self, values: Values, site: Site) -> Values:
        kinds = [obj.kind for obj in instances(values) if obj.kind != "object"]
        opaque = tuple(obj for obj in values if not is_container(obj))
        sliced = (self.of(self.contents(values) or UNKNOWN, kinds[0], site),) if kinds else ()
        return union(sliced, self.get_item(opaque, UNKNOWN, site))

    def put(self, obj: Instance, keys: Values, values: Values, *, surely: bool = True) -> None:
        heap, known = self.run.heap, constants(keys)
        keyed = obj.kind in ("dict", "object")
        if known is None or not (keyed or (values != UNSET and all(key in obj.items for key in known))):
            if values == UNSET:
                self.loosen(obj)
            heap.add(obj.items, REST, present(values) or UNKNOWN)
            if keyed:
                heap.add(obj.items, KEYS, keys)
                if obj.site:
                    self.run.builtins.tell_apart(keys, obj.site)
            return
        for key in known:
            (heap.write if surely and len(known) == 1 else heap.add)(obj.items, key, values)

    def loosen(self, obj: Instance) -> None:
        """Forget where things are in a container, and that they are there for sure."""
        heap = self.run.heap
        for key, values in list(obj.items.items()):
            if obj.kind == "dict":
                heap.add(obj.items, key, UNSET)
            elif key is not REST:
                heap.add(obj.items, REST, values)
                heap.remove(obj.items, key)

    def set_item(self, targets: Values, keys: Values, values: Values, site: Site) -> None:
        run = self.run
        for target in targets:
            if method := run.attributes.special(target, "__delitem__" if values == UNSET else "__setitem__", site):
                run.calls.call(method, Arguments([keys, values]), site)
            elif isinstance(target, External):
                run.side_effects.change_state(target.name, "attribute", site)
            elif isinstance(target, Instance):
                self.put(target, keys, values, surely=len(targets) == 1)
                run.change((target,), site)
                run.workers.assigned(target, values, site)
                if target.kind == "object":
                    run.tasks.written_in_place((target,), site)
                    for whole in instances(target.part_of):
                        run.heap.add(whole.held, f".{target.attribute}[*]", values)

    def merge(self, target: Instance, sources: Values, site: Site) -> None:
        """`target.update(sources)`."""
        heap = self.run.heap
        for source in sources:
            if isinstance(source, Instance) and source.kind == "dict":
                for key, values in list(source.items.items()):
                    sure = len(sources) == 1 and ABSENT not in values and key is not REST and key is not KEYS
                    (heap.write if sure else heap.add)(target.items, key, values)
                for key, values in list(source.held.items()):
                    heap.add(target.held, key, values)
            elif is_container(source):
                for pair in self.exact((source,)) or [self.elements((source,), site)]:
                    keys, values = self.unpack(pair, 2, site, exactly=True)
                    self.put(target, keys, values, surely=False)
            else:
                self.put(target, UNKNOWN, UNKNOWN)

    def update_in_place(self, target: Instance, operand: Values, site: Site) -> Values:
        """`target += operand` and its like."""
        self.run.change((target,), site)
        if target.kind == "dict":
            self.merge(target, operand, site)
        elif target.kind != "object":
            self.run.heap.add(target.items, REST, self.elements(operand, site))
        elif target.cls:
            return union((target,), self.combine((target,), operand, site))
        else:
            self.run.tasks.written_in_place((target,), site)
            if added := tuple(obj for obj in self.contents(operand) if obj.born and not is_plain_data(obj)):
                self.run.heap.add(target.held, "[*]", added)
        return (target,)

    def combine(self, left: Values, right: Values, site: Site) -> Values:
        """The result of an operator: concatenation for containers, and new data for the rest."""
        operands = union(left, right)
        containers = [obj for obj in instances(operands) if obj.kind != "object"]
        if containers and containers[0].kind == "dict":
            made = self.run.new(site, kind="dict")
            for side in (left, right):
                self.merge(made, side, site)
            return (made,)
        # Datasets are added and pipelines are piped: the result keeps both sides.
        keepers = tuple(
            obj for obj in instances(operands) if obj.kind == "object" and (obj.cls or obj.held or obj.attrs)
        )
        if containers:
            unread = UNKNOWN if len(containers) < len(operands) else ()
            return (self.of(union(self.contents(tuple(containers)), unread), containers[0].kind, site),)
        if not instances(operands):
            return UNKNOWN
        made = self.run.new(site, origin_of(operands))
        if keepers:
            self.run.heap.write(made.held, "", keepers)
        return (made,)
