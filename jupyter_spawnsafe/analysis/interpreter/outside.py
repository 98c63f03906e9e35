"""The two ways out of the interpreter, which itself knows only plain Python. `analyse` supplies both."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from jupyter_spawnsafe.analysis.facts import StateKind
from jupyter_spawnsafe.analysis.values.abstract import Arguments, Class, Instance, Obj, Site, Values


class Libraries(Protocol):
    """Answers for code that is not read."""

    def function(self, name: str, arguments: Arguments, site: Site) -> Values:
        """Call the library function or class with this dotted name."""

    def method(self, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
        """Call a method that no class which we have read defines."""

    def call_object(self, callee: Obj, arguments: Arguments, site: Site) -> Values:
        """Call something that a library made."""

    def item_of(self, values: Values, keys: Values, site: Site) -> Values:
        """Index something that a library made."""

    def iterate(self, obj: Instance, site: Site) -> Values:
        """The elements of an object that has its own way to be iterated, as a loader has. Nothing, for any other."""

    def allocate(self, cls: Class, site: Site) -> Instance:
        """Make an instance, before its `__init__`, of whatever kind its library base class gives it."""

    def initialize(self, made: Instance, arguments: Arguments, site: Site) -> None:
        """Run the `__init__` of a library's base class."""

    def keep(self, keeper: Obj, maker: str, arguments: Arguments) -> None:
        """Store arguments in an object, as an unread constructor named `maker` would."""

    def call_back(self, arguments: Arguments, site: Site) -> Values:
        """Perhaps call the functions among the arguments, as unread code may."""

    def touch(self, name: str, given: Values, site: Site) -> None:
        """Let a library have these in another way than by a call: as a decorator, or as a base class."""

    def with_block(self, managers: Values) -> AbstractContextManager[None]:
        """Surrounds the body of a `with` statement."""

    def attribute_set(self, target: Instance, name: str | None, site: Site) -> None:
        """Do what else an assignment means to the object's library. `name` is None for an item."""

    def change_state(self, name: str, kind: StateKind, site: Site) -> None:
        """Change the state of a library, at this dotted name."""


class Observer(Protocol):
    """Is told of what happens that may matter to workers."""

    def assigned(self, target: Obj, values: Values, site: Site) -> None:
        """An attribute or an item of `target` was set."""

    def written_in_place(self, values: Values, site: Site) -> None:
        """The memory of a library's objects was written."""

    def trains(self, site: Site) -> None:
        """Some model's weights may have changed."""

    def handed_over(self, values: Values, site: Site) -> None:
        """Unread code got hold of these, and may iterate them."""

    def raised(self, values: Values) -> None:
        """An exception was raised."""

    def loop(self) -> AbstractContextManager[Callable[[], None]]:
        """Surrounds a `for` loop. The function that it gives is called once the iterable has been evaluated."""
