"""Reading, naming and patching live objects."""

import functools
import importlib
import io
import subprocess
import sys
from collections import defaultdict, namedtuple
from types import SimpleNamespace

import pytest

from jupyter_spawnsafe.objects import contents, ownership, private, route
from jupyter_spawnsafe.objects.patching import ImportWatcher, Patches


class Hostile:
    __slots__ = ("__dict__", "filled", "unset")

    def __getattribute__(self, name):
        raise AssertionError(name)


def test_attributes_are_read_without_running_the_objects_code():
    value = Hostile()
    value.filled, value.loose = 1, 2
    assert dict(contents.attributes(value)) == {"filled": 1, "loose": 2}
    assert contents.instance_dict(value) == {"loose": 2}
    assert contents.slot_values(value) == {"filled": 1}


def test_attributes_include_fields_that_c_keeps():
    assert dict(contents.attributes(defaultdict(list))) == {"default_factory": list}
    assert dict(contents.attributes(functools.partial(len, 1))) == {"func": len, "args": (1,), "keywords": {}}
    assert dict(contents.attributes(namedtuple("Point", "x y")(1, 2))) == {"x": 1, "y": 2}


@pytest.mark.parametrize("key", ["train/a-1.png", 7, None, "k" * 25, "a=b", b"raw", (1, 2)])
def test_a_path_to_a_value_can_be_evaluated_and_shows_only_harmless_keys(key):
    path = route.key_step("table", key, 1)
    assert eval(path, {"table": {"first": 0, key: "found"}}) == "found"
    assert (repr(key) in path) == (key in ("train/a-1.png", 7, None))


def test_names():
    assert route.attribute_step("a", "b") == "a.b"
    assert route.attribute_step("a", "class") == "getattr(a, 'class')"
    assert route.type_name(io.StringIO()) == "_io.StringIO"
    assert route.type_name(io.StringIO(), bare=("_io",)) == "StringIO"


def test_ownership():
    scope = {"__name__": "__main__"}
    exec("class Ours: pass\ndef ours(): pass", scope)
    for value in (scope["Ours"], scope["Ours"](), functools.partial(scope["ours"]), property(scope["ours"])):
        assert ownership.holds_notebook_code(value)
        assert ownership.home_package(value) == ""
    assert not ownership.holds_notebook_code(pytest.raises)
    assert ownership.home_package(pytest.raises) == "_pytest"
    names = ["_", "_7", "_i7", "Out", "__file__", "get_ipython", "_mine", "data"]
    assert list(filter(ownership.is_history_name, names)) == names[:4]
    assert list(filter(ownership.is_ipython_name, names)) == names[:6]


def test_undo_is_exact_and_disarms_a_wrapper_that_someone_kept():
    owner, patches = SimpleNamespace(call=abs), Patches()
    patches.wrap(owner, "call", lambda stock, number: stock(number) + 1)
    patches.set(owner, "added", 1)
    kept = owner.call
    assert kept(-1) == 2
    patches.undo()
    assert vars(owner) == {"call": abs}
    assert kept(-1) == 1


def test_a_callback_waits_until_the_whole_package_is_imported(tmp_path, monkeypatch):
    (tmp_path / "watched").mkdir()
    (tmp_path / "watched/__init__.py").write_text("from watched import inner\ndone = True")
    (tmp_path / "watched/inner.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    seen, watcher = [], ImportWatcher()
    watcher.after("watched.inner", lambda module: seen.append((module.__name__, sys.modules["watched"].done)))
    try:
        importlib.import_module("watched")
    finally:
        watcher.clear()
    assert seen == [("watched.inner", True)]


def test_this_python_has_every_private_name():
    assert private.missing() == []


def test_it_is_cheap_to_import():
    program = (
        "import sys; before = set(sys.modules)\n"
        "from jupyter_spawnsafe.objects import contents, ownership, patching, private, route\n"
        "print(sorted({'typing', 'dataclasses', 'inspect', 're', 'multiprocessing'} & set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_the_names_that_are_matched_by_their_text_are_still_there():
    """`private.missing` leaves these out, since looking would import modules that few notebooks use."""
    from concurrent.futures import process
    from multiprocessing import context, managers, pool, sharedctypes

    from jupyter_spawnsafe.objects import private

    assert private.serves_its_parent(process._process_worker)
    assert private.serves_its_parent(managers.BaseManager._run_server)
    assert private.is_shared_ctype(sharedctypes.RawValue("i"))
    functions = (context.assert_spawning, pool.mapstar, pool.starmapstar, process._process_chunk)
    assert [each.__name__ for each in functions] == ["assert_spawning", "mapstar", "starmapstar", "_process_chunk"]
