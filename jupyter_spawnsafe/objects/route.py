"""Spell the way to an object as an expression that can be pasted into a cell, and name its type."""

from __future__ import annotations

import keyword

_LONGEST_SHOWN_KEY = 24
_PUNCTUATION_IN_KEYS = "_ .:/+-"


def attribute_step(path: str, name: object) -> str:
    """The way to an attribute of what `path` leads to."""
    if type(name) is str and name.isidentifier() and not keyword.iskeyword(name):
        return f"{path}.{name}"
    return f"getattr({path}, {name!r})"


def key_step(path: str, key: object, position: int) -> str:
    """The way to a value of the dictionary at `path`. A key that may be a secret is given by its position."""
    if can_show_key(key):
        return f"{path}[{key!r}]"
    return f"list({path}.values())[{position}]"


def can_show_key(key: object) -> bool:
    """Whether a key may stand in a message. Outputs get shared, and a long key may be a token or a password."""
    if type(key) is str:
        is_plain = all(letter.isalnum() or letter in _PUNCTUATION_IN_KEYS for letter in key)
        return is_plain and len(key) <= _LONGEST_SHOWN_KEY
    return type(key) in (int, bool, type(None))


def qualified_name(definition: object) -> str:
    """The qualified name of a function or a class, or else that of the object's class."""
    return str(getattr(definition, "__qualname__", type(definition).__qualname__))


def type_name(value: object, *, bare: tuple[str, ...] = ()) -> str:
    """The name of an object's class, after its module unless that is the builtins, the notebook or one of `bare`."""
    kind = type(value)
    if kind.__module__ in ("builtins", "__main__", *bare):
        return kind.__qualname__
    return f"{kind.__module__}.{kind.__qualname__}"
