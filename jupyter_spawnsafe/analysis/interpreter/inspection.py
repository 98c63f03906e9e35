"""Notes where a program looks at a definition's name or identity, and so could tell if the exporter moved it."""

from __future__ import annotations

from jupyter_spawnsafe.analysis.values.abstract import Class, Definition, Function, Site, Values, instances
from jupyter_spawnsafe.analysis.values.graph import parts_of


def note_inspected(values: Values, site: Site) -> None:
    for obj in values:
        if isinstance(obj, Definition) and not obj.inspected:
            obj.inspected = site
            if isinstance(obj, Function) and obj.wraps:  # The name that is seen is the wrapped function's.
                note_inspected((obj.wraps,), site)


def note_compared(values: Values, site: Site) -> None:
    """Note a test of identity. Each run of a `def` makes a new function, and a lifted one would be the same."""
    local = tuple(obj for obj in values if isinstance(obj, Definition) and "<" in obj.qualname)
    note_inspected(local, site)


def note_printed(values: Values, site: Site) -> None:
    """Note a conversion to text, which shows the qualified name of a class, or of a dataclass instance's class."""
    with_repr = [obj for obj in instances(values) if obj.kind != "object" or (obj.cls and obj.cls.fields)]
    for obj in instances(parts_of(with_repr)):
        if obj.cls and obj.kind == "object" and _has_generated_repr(obj.cls):
            note_inspected((obj.cls,), site)
    note_inspected(tuple(obj for obj in values if isinstance(obj, Class)), site)


def _has_generated_repr(cls: Class) -> bool:
    return bool(cls.fields) and not any("__repr__" in ancestor.attrs for ancestor in cls.lineage)
