"""Entries of a snapshot that share an object are pickled as one group, and no others."""

import pickle

import pytest

from jupyter_spawnsafe.runtime.errors import SpawnSafeWarning
from jupyter_spawnsafe.runtime.library_state.collect import LibraryState
from jupyter_spawnsafe.runtime.process import cpython_layout
from jupyter_spawnsafe.runtime.snapshot import entries
from jupyter_spawnsafe.runtime.snapshot.format import ChangeEntry, Entry, Index, Parcel, SnapshotReference
from jupyter_spawnsafe.runtime.snapshot.freezer import SnapshotContext
from jupyter_spawnsafe.runtime.snapshot.handles import Handles, PopenProxy
from jupyter_spawnsafe.runtime.snapshot.own_globals import OwnGlobals
from jupyter_spawnsafe.runtime.snapshot.thaw import GroupReader


def freeze(**values):
    context = SnapshotContext(LibraryState(), Handles(PopenProxy(None)))
    return context, [
        entries.FrozenEntry(context, OwnGlobals({}), key, value, is_needed=True) for key, value in values.items()
    ]


def grouped(**values):
    groups, _ = entries.group(*freeze(**values))
    return ["".join(entry.key for entry in members) for members in groups]


def test_sharing_joins_entries_even_through_a_third():
    first, second = [1], [2]
    assert grouped(a=[first], b=[[1]], c={"key": second}, d=(first, second)) == ["acd", "b"]


def test_what_has_no_identity_or_goes_by_name_joins_nothing():
    common = ["some text", b"bytes", len, pytest, pytest.raises, ValueError]
    assert grouped(a=[*common], b=[*common]) == ["a", "b"]


def test_a_string_that_is_a_whole_global_keeps_its_identity():
    missing = "-".join(["no", "value"])
    assert grouped(a=missing, b=[missing], c=["other"]) == ["ab", "c"]


def long_entry_and_others():
    rows = [[number] for number in range(100_000)]
    return {"a": [rows[7]], "b": rows, "c": [[7]]}


def test_an_alias_into_a_very_long_entry_is_found():
    assert grouped(**long_entry_and_others()) == ["ab", "c"]


def test_it_is_found_by_the_slow_way_if_the_quick_one_fails_its_self_test(monkeypatch):
    monkeypatch.setattr(cpython_layout, "in_memo", cpython_layout.Trick("search", lambda *_: [], lambda: False))
    with pytest.warns(SpawnSafeWarning):
        assert grouped(**long_entry_and_others()) == ["ab", "c"]


def test_a_group_is_read_back_with_its_aliases():
    row = [1]
    context, frozen = freeze(a=[row], b={"row": row})
    (members,), shared = entries.group(context, frozen)
    reader = GroupReader(entries.freeze_together(context, OwnGlobals({}), members))
    a, b = reader.load(), reader.load()
    assert shared == {id(row)}
    assert a[0] is b["row"]
    assert a == [[1]]


@pytest.mark.parametrize("record", [Entry, ChangeEntry, Index, SnapshotReference, Parcel])
def test_each_field_of_the_format_arrives_under_its_own_name(record):
    code = record.__init__.__code__
    fields = {name: name for name in code.co_varnames[1 : code.co_argcount]}
    assert vars(pickle.loads(pickle.dumps(record(**fields)))) == fields
