"""cloudpickle's table is the default. Each reducer of ours that takes the place of one of its own has a reason here."""

import abc
import dataclasses
import io
import pickle
import pickletools
import sys
import typing
import weakref
from collections import OrderedDict
from types import MappingProxyType

import cloudpickle
import pytest

from jupyter_spawnsafe.runtime.channels import messages
from jupyter_spawnsafe.runtime.pickling import pickler
from jupyter_spawnsafe.runtime.pickling.reducers import cloud

TOTAL = 0


def closures_share_a_variable(copy):
    count = 0

    def bump():
        nonlocal count
        count += 1

    bump_there, peek_there = copy((bump, lambda: count))
    bump_there()
    return peek_there() == 1


def a_function_uses_the_real_globals(copy):
    return copy(lambda: TOTAL).__globals__ is globals()


def a_class_keeps_its_slots(copy):
    return "__dict__" not in vars(copy_of_a_forgotten_class(copy, object, {"__slots__": ("x",)}))


HOOKED = []


class Hooked:
    def __init_subclass__(cls):
        HOOKED.append(cls.__name__)


def a_class_hook_runs_once(copy):
    HOOKED.clear()
    copy_of_a_forgotten_class(copy, Hooked, {})
    return len(HOOKED) == 1


def copy_of_a_forgotten_class(copy, base, body):
    """Both libraries know a class that comes home, so it must be gone before its pickle is loaded."""
    return copy(lambda: type("Gone", (base,), body), call_first=True)


def views_follow_their_dictionary(copy):
    for mapping in ({}, OrderedDict()):
        there, *views = copy((mapping, mapping.keys(), mapping.values(), mapping.items(), MappingProxyType(mapping)))
        there[0] = 0
        if not all(views):
            return False
    return True


def a_weak_set_keeps_its_members(copy):
    member = Hooked()
    return len(copy(weakref.WeakSet([member]))) == 1


def a_memoryview_stays_one(copy):
    try:
        return type(copy(memoryview(b"a"))) is memoryview
    except TypeError:  # Only a snapshot can hold one, and an error is no silent difference.
        return True


def a_file_is_not_replaced_by_its_text(copy):
    with open(sys.executable, encoding="latin-1") as file:
        try:
            return type(copy(file)) is not io.StringIO
        except TypeError:
            return True


def copier(dumps):
    def copy(value, call_first=False):
        import gc

        data = bytes(dumps(value() if call_first else value))
        gc.collect()
        return pickle.loads(data)

    return copy


@pytest.mark.parametrize(
    "as_under_fork",
    [
        closures_share_a_variable,
        a_function_uses_the_real_globals,
        a_class_keeps_its_slots,
        a_class_hook_runs_once,
        views_follow_their_dictionary,
        a_weak_set_keeps_its_members,
        a_memoryview_stays_one,
        a_file_is_not_replaced_by_its_text,
    ],
)
def test_cloudpickle_differs_from_fork_where_ours_does_not(as_under_fork):
    assert as_under_fork(copier(messages.dumps))
    assert not as_under_fork(copier(cloudpickle.dumps))


@pytest.mark.parametrize(
    "value",
    [
        Hooked().__init_subclass__,
        (lambda: 0).__code__,
        type(lambda: 0),
        typing.TypeVar("Local"),
        dataclasses.fields(dataclasses.make_dataclass("Row", ["a"]))[0]._field_type,
    ],
    ids=["method", "code", "class of C", "TypeVar", "marker of dataclasses"],
)
def test_these_would_make_every_worker_import_cloudpickle(value):
    """The benchmark of an empty pool shows what that costs."""

    def names_cloudpickle(data):
        return any("cloudpickle" in str(argument).split(".") for _, argument, _ in pickletools.genops(bytes(data)))

    assert names_cloudpickle(cloudpickle.dumps(value))
    assert not names_cloudpickle(messages.dumps(value))


def test_the_rest_of_its_table_is_used():
    ours = {kind for kind in cloud.table() if kind in pickler._BY_TYPE}
    ours |= {kind for kind in cloud.table() if f"{kind.__module__}.{kind.__name__}" in pickler._BY_NAME}
    views = {f"{base}_{part}" for base in ("dict", "odict") for part in ("keys", "values", "items")}
    explained = {"cell", "mappingproxy", "WeakSet", "memoryview", "TextIOWrapper", "method", "code", "TypeVar"}
    assert {kind.__name__ for kind in ours} == {*views, *explained, "_FIELD_BASE"}
    assert {classmethod, staticmethod, property} <= cloud.table().keys() - ours
    assert copier(messages.dumps)(abc.abstractclassmethod(lambda: 1)).__func__() == 1
