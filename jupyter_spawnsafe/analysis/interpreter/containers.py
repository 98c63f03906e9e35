"""Lists, tuples, sets, dicts and iterators, with constant keys and indexes kept apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter import container_methods
from jupyter_spawnsafe.analysis.interpreter.attributes import origin_of_result
from jupyter_spawnsafe.analysis.interpreter.inspection import note_compared
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    ANY_KEY,
    COMPUTED_KEYS,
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
    is_container,
    is_plain_data,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.copies import derive
from jupyter_spawnsafe.analysis.values.heap import UNSET

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

MOST_UNROLLED = 16
MOST_UNROLLED_INSIDE = 4
"""The longest loop that is run once for each element; and the longest inside another loop."""
DEEPEST_UNROLLED = 3
MOST_INDEXED = 64


class Containers:
    def __init__(self, run: Interpreter) -> None:
        self.run = run

    def of(self, values: Values, kind: Kind, site: Site) -> Instance:
        """Make a container of unknown length."""
        return self.sequence([], kind, site, values)

    def of_keywords(self, keywords: dict[str, Values], star_kwargs: Values, site: Site) -> Instance:
        """Make the dict that a `**` parameter gets."""
        made = self.run.new(site, kind="dict")
        self.run.heap.write_all(made.items, keywords)
        if star_kwargs:
            self.run.heap.write(made.items, ANY_KEY, star_kwargs)
        return made

    def sequence(self, elements: list[Values], kind: Kind, site: Site, unindexed: Values = ()) -> Instance:
        """Make a container of these elements in order, and of any number of `unindexed` ones."""
        made = self.run.new(site, kind=kind)
        if kind == "set":
            note_compared(union(*elements, unindexed), site)
        if len(elements) > MOST_INDEXED:
            unindexed = union(*elements, unindexed)
            elements = []
        self.run.heap.write_all(made.items, dict(enumerate(elements)))
        if unindexed:
            self.run.heap.write(made.items, ANY_KEY, unindexed)
        return made

    def copy(self, source: Instance, site: Site) -> Instance:
        """Make a shallow copy. One that pickle refuses is still blamed on the original's allocation site."""
        made = self.run.new(source.site if source.refused else site, source.origin, source.kind)
        made.cls = source.cls
        self.run.shortcuts.copy(source, made)
        made.refused = source.refused
        made.device = source.device
        made.faithful, made.held = source.faithful, source.held
        self.run.heap.write_all(made.items, source.items)
        self.run.heap.write_all(made.attrs, source.attrs)
        self.run.heap.write_all(made.retained, source.retained)
        return made

    def contents(self, values: Values) -> Values:
        """The elements of sequences and the values of dicts."""
        found = [item for obj in instances(values) for key, item in obj.items.items() if key is not COMPUTED_KEYS]
        return present(union(*found))

    def exact(self, values: Values) -> list[Values] | None:
        """What iteration gives, in order, if that is known."""
        if len(values) != 1:
            return None
        obj = values[0]
        if not isinstance(obj, Instance) or obj.kind == "object" or obj.cls or obj.possible_changes:
            return None
        if ANY_KEY in obj.items or COMPUTED_KEYS in obj.items:
            return None
        if any(ABSENT in element for element in obj.items.values()):
            return None
        if obj.kind == "dict":
            return [self.run.const(key) for key in obj.items]
        return list(obj.items.values())

    def rounds(self, values: Values, site: Site) -> list[Values] | Values:
        """For a loop: each element, if there are few, or else all of them as one."""
        elements = self.elements(values, site)
        each = self.exact(values)
        depth = self.run.repeating
        most = MOST_UNROLLED_INSIDE if depth else MOST_UNROLLED
        if each and len(each) <= most and depth < DEEPEST_UNROLLED:
            return each
        return elements

    def keys(self, obj: Instance) -> Values:
        known = (self.run.const(key) for key in obj.items if key is not ANY_KEY and key is not COMPUTED_KEYS)
        return union(*known, present(obj.items.get(COMPUTED_KEYS, ())), UNKNOWN if ANY_KEY in obj.items else ())

    def elements(self, values: Values, site: Site) -> Values:
        """Iterate, and give all that comes out as one."""
        found: list[Values] = []
        opaque: list[Obj] = []
        for obj in values:
            if method := self.run.attributes.special(obj, "__iter__", site):
                found.append(self._through_iter_method(method, site))
            elif isinstance(obj, Instance) and (yielded := self.run.libraries.iterate(obj, site)):
                found.append(yielded)
            elif isinstance(obj, Instance) and obj.kind != "object":
                found.append(self._of_container(obj, site))
            else:
                opaque.append(obj)
        return union(*found, self.get_item(tuple(opaque), UNKNOWN, site)) or UNKNOWN

    def _through_iter_method(self, method: Values, site: Site) -> Values:
        run = self.run
        iterators = run.calls.call(method, Arguments(), site)
        found = [self.elements(tuple(filter(is_container, iterators)), site)]
        for iterator in iterators:
            found.append(run.calls.call(run.attributes.special(iterator, "__next__", site), Arguments(), site))
        return union(*found)

    def _of_container(self, obj: Instance, site: Site) -> Values:
        run = self.run
        if obj.kind == "set":
            run.impure(site)  # The order of a set of strings differs between processes.
            run.use_order((obj,), site)
        if obj.kind == "iterator":
            run.change((obj,), site)
            run.observer.handed_over(obj.retained.everything(), site)
        known = self.keys(obj) if obj.kind == "dict" else obj.items.everything()
        if obj.possible_changes:
            return union(known, UNKNOWN)
        return known

    def unpack(self, values: Values, count: int, site: Site, *, exactly: bool) -> list[Values]:
        """The values of `count` targets of an assignment. `exactly` is false if one of them is starred."""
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
        if each is not None and not into.star_args:
            into.positional += each
        else:
            into.star_args = union(into.star_args, self.elements(values, site))

    def spread_keywords(self, values: Values, into: Arguments) -> None:
        """`**values`. A keyword that may be missing has `ABSENT` among its values."""
        dicts = [obj for obj in instances(values) if obj.kind == "dict"]
        for name in dict.fromkeys(key for obj in dicts for key in obj.items if isinstance(key, str)):
            into.keywords[name] = union(*(obj.items.get(name, UNSET) for obj in dicts))
        unread = UNKNOWN if len(dicts) < len(values) else ()
        into.star_kwargs = present(union(into.star_kwargs, unread, *(obj.items.get(ANY_KEY, ()) for obj in dicts)))

    def item(self, obj: Instance, keys: Values) -> Values:
        """What a container holds under these keys; with `ABSENT` if it may hold nothing there."""
        known = constants(keys)
        is_sequence = obj.kind != "dict"
        if is_sequence and obj.possible_changes:
            return union(self.contents((obj,)), UNKNOWN, UNSET)
        # Elements are appended at unknown indexes, which leaves only the first where it was.
        if known is None or (is_sequence and ANY_KEY in obj.items and known != [0]):
            return union(self.contents((obj,)), UNSET)
        found = []
        for key in known:
            if is_sequence and isinstance(key, int) and key < 0:
                key += len(obj.items)
            found.append(obj.items.get(key, UNSET))
        return union(*found, present(obj.items.get(ANY_KEY, ())))

    def get_item(self, values: Values, keys: Values, site: Site) -> Values:
        run, found, opaque = self.run, list[Values](), list[Obj]()
        for obj in values:
            if method := run.attributes.special(obj, "__getitem__", site):
                found.append(run.calls.call(method, Arguments([keys]), site))
            elif isinstance(obj, Instance) and obj.kind != "object":
                found.append(container_methods.with_default(run, obj, keys, site))
            elif isinstance(obj, External) and obj.name == "sys.modules" and strings(keys):
                found += [run.imports.module(name, site) for name in strings(keys)]
            elif isinstance(obj, Class) or (isinstance(obj, External) and obj.name != "os.environ"):
                found.append((obj,))
            else:
                opaque.append(obj)
        return union(*found, run.libraries.item_of(tuple(opaque), keys, site) if opaque else ())

    def slice(self, values: Values, site: Site) -> Values:
        containers = instances(filter(is_container, values))
        sliced: Values = ()
        if containers:
            sliced = (self.of(self.contents(values) or UNKNOWN, containers[0].kind, site),)
        opaque = tuple(obj for obj in values if not is_container(obj))
        return union(sliced, self.get_item(opaque, UNKNOWN, site))

    def put(self, obj: Instance, keys: Values, values: Values, *, surely: bool = True) -> None:
        """Set an item, or delete it with `UNSET`. The update is strong if it is `surely` of this object, at one key."""
        heap = self.run.heap
        known = constants(keys)
        is_mapping = obj.kind in ("dict", "object")
        if known and (is_mapping or (values != UNSET and all(key in obj.items for key in known))):
            update = heap.write if surely and len(known) == 1 else heap.add
            for key in known:
                update(obj.items, key, values)
            return
        if values == UNSET:
            self.forget_positions(obj)
        heap.add(obj.items, ANY_KEY, present(values) or UNKNOWN)
        if is_mapping:
            heap.add(obj.items, COMPUTED_KEYS, keys)
            if obj.site:
                note_compared(keys, obj.site)

    def forget_positions(self, obj: Instance) -> None:
        """Forget where things are in a container, and that they are there for sure."""
        heap = self.run.heap
        for key, values in list(obj.items.items()):
            if obj.kind == "dict":
                heap.add(obj.items, key, UNSET)
            elif key is not ANY_KEY:
                heap.add(obj.items, ANY_KEY, values)
                heap.remove(obj.items, key)

    def set_item(self, targets: Values, keys: Values, values: Values, site: Site) -> None:
        run = self.run
        for target in targets:
            if method := run.attributes.special(target, "__delitem__" if values == UNSET else "__setitem__", site):
                run.calls.call(method, Arguments([keys, values]), site)
            elif isinstance(target, External) and run.imports.finder.in_project and instances(targets):
                run.libraries.touch(target.name, (), site)  # Mostly an element, such as `inf`, of the array beside it.
            elif isinstance(target, External):
                run.libraries.change_state(target.name, "attribute", site)
            elif isinstance(target, Instance):
                self.put(target, keys, values, surely=len(targets) == 1)
                run.change((target,), site)
                run.observer.assigned(target, values, site)
                if target.kind == "object":
                    run.libraries.attribute_set(target, None, site)
                    run.observer.written_in_place((target,), site)
                    for whole in instances(target.part_of):
                        run.heap.add(whole.retained, f".{target.attribute}[*]", values)

    def merge(self, target: Instance, sources: Values, site: Site) -> None:
        """`target.update(sources)`."""
        heap = self.run.heap
        for source in sources:
            if isinstance(source, Instance) and source.kind == "dict":
                for key, values in list(source.items.items()):
                    is_known_key = key is not ANY_KEY and key is not COMPUTED_KEYS
                    if is_known_key and len(sources) == 1 and ABSENT not in values:
                        heap.write(target.items, key, values)
                    else:
                        heap.add(target.items, key, values)
                for key, values in list(source.retained.items()):
                    heap.add(target.retained, key, values)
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
            self.run.heap.add(target.items, ANY_KEY, self.elements(operand, site))
        elif target.cls:
            return union((target,), self.combine((target,), operand, site))
        else:
            self.run.observer.written_in_place((target,), site)
            if added := tuple(obj for obj in self.contents(operand) if obj.allocated and not is_plain_data(obj)):
                self.run.heap.add(target.retained, "[*]", added)
        return (target,)

    def combine(self, left: Values, right: Values, site: Site) -> Values:
        """The result of an operator: concatenation for containers, and new data for the rest."""
        operands = union(left, right)
        if any(obj.cls for obj in instances(operands)):
            self.run.escape(operands, site)  # To a special method, which is not followed.
        containers = [obj for obj in instances(operands) if obj.kind != "object"]
        if containers and containers[0].kind == "dict":
            made = self.run.new(site, kind="dict")
            for side in (left, right):
                self.merge(made, side, site)
            return (made,)
        # Datasets are added and pipelines are piped: the result keeps both sides.
        keepers = tuple(
            obj for obj in instances(operands) if obj.kind == "object" and (obj.cls or obj.retained or obj.attrs)
        )
        if containers:
            unread = UNKNOWN if len(containers) < len(operands) else ()
            return (self.of(union(self.contents(tuple(containers)), unread), containers[0].kind, site),)
        if not instances(operands):
            return UNKNOWN
        made = self.run.new(site, origin_of_result(operands))
        derive(made, operands)
        if keepers:
            self.run.heap.write(made.retained, "", keepers)
        return (made,)
