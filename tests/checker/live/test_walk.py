"""`jupyter_spawnsafe.check(obj)` against multiprocessing's own pickler."""

import collections
import functools
import gc
import io
import multiprocessing
import operator
import pathlib
import queue
import sqlite3
import sys
import threading
import types
import weakref
import zipfile
from multiprocessing.reduction import ForkingPickler

import psutil
import pytest

from jupyter_spawnsafe import check
from jupyter_spawnsafe.checker.live import describe, parts
from jupyter_spawnsafe.checker.live.payload import Payload
from jupyter_spawnsafe.checker.live.walk import Walk


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    """Pickle finds a class by its module's name."""
    monkeypatch.setitem(sys.modules, __name__, sys.modules.get(__name__) or types.SimpleNamespace(**globals()))


class Box:
    def __init__(self, content=None):
        self.content = content

    def method(self):
        return self.content


class Slotted:
    __slots__ = ("__content",)

    def __init__(self, content):
        self.__content = content


class Renames:
    def __init__(self, content):
        self.content = content

    def __getstate__(self):
        return {"other": [self.content]}


class Drops(Box):
    def __getstate__(self):
        return {}


class Reduces(Box):
    def __reduce__(self):
        return Reduces, (self.content,)


class Rows(list):
    pass


Pair = collections.namedtuple("Pair", "left right")

HOLDERS = {
    "attribute": Box,
    "slot": Slotted,
    "state": Renames,
    "reduce": Reduces,
    "list": lambda x: [1, x],
    "long list": lambda x: [*range(2000), x],
    "rows": lambda x: [{"id": n, "tags": ("a", [x] if n == 1234 else [])} for n in range(2000)],
    "instances": lambda x: [Box(x if n == 1234 else n) for n in range(2000)],
    "named tuples": lambda x: [Pair(n, x if n == 1234 else n) for n in range(2000)],
    "paths": lambda x: [(pathlib.Path("a"), x if n == 1234 else n) for n in range(2000)],
    "dict value": lambda x: {"it's": 1, 2: x},
    "dict key": lambda x: {Box(x): 1},
    "odd key": lambda x: {(1, 2): x},
    "set": lambda x: {1, Box(x)},
    "deque": lambda x: collections.deque([0, x]),
    "ordered": lambda x: collections.OrderedDict(a=x),
    "list subclass": lambda x: Rows([0, x]),
    "partial": lambda x: functools.partial(print, 1, end=x),
    "method": lambda x: Box(x).method,
    "namespace": lambda x: types.SimpleNamespace(**{"not a name": x}),
    "exception": lambda x: ValueError(1, x),
}


def refuses(value):
    try:
        ForkingPickler.dumps(value)
    except Exception:
        return True
    return False


def pasted(finding, obj):
    return eval(finding.route.rpartition(" -> ")[2].partition("  (")[0], {"obj": obj})


@pytest.mark.parametrize("outer", HOLDERS)
def test_it_agrees_with_pickle_and_gives_a_path_that_can_be_pasted(outer):
    for inner in HOLDERS.values():
        culprit = lambda: None  # noqa: E731
        bad, good = HOLDERS[outer](inner(culprit)), HOLDERS[outer](inner(len))
        assert refuses(bad) and not refuses(good)
        assert not check(good)
        (finding,) = check(bad)
        assert finding.rule == "unpicklable-lambda"
        assert pasted(finding, bad) is culprit
        assert finding.snippet[finding.column - 1 : finding.end_column - 1] == "lambda: None"


def test_it_names_every_culprit_at_once():
    def local():
        pass

    class Local:
        pass

    archive = zipfile.ZipFile(io.BytesIO(), "w")
    things = {
        "function": local,
        "instance": Local(),
        "generator": (n for n in range(3)),
        "lock": threading.Lock(),
        "queue": queue.Queue(),
        "archive": archive,
        "thread": threading.Thread(),
        "database": sqlite3.connect(":memory:"),
        "module": sys,
        "factory": collections.defaultdict(lambda: 0),
        "dropped": Drops(lambda: 0),
    }
    assert {finding.route: finding.rule.removeprefix("unpicklable-") for finding in check(things)} == {
        "obj['function']": "local-function",
        "obj['instance']": "local-class",
        "obj['factory'].default_factory": "lambda",
    } | {f"obj[{key!r}]": "object" for key in ("generator", "lock", "queue", "archive", "thread", "database", "module")}
    things["database"].close()


def test_copies_are_one_finding():
    def factory():
        class Made:
            pass

        return Made()

    for make in (lambda: lambda: 0, factory, threading.Lock):
        (finding,) = check([Box(make()) for _ in range(1000)])
        assert finding.route == "obj[0].content  (and 999 more like it)"


def test_lambdas_on_one_line_are_told_apart():
    steps = [lambda x: x + 1, lambda x: x + 2, lambda y: y]
    assert [f.snippet[f.column - 1 : f.end_column - 1] for f in check(steps[1:])] == ["lambda x: x + 2", "lambda y: y"]


def test_cycles_and_deep_chains():
    ring = Box()
    ring.content = [ring, {"again": ring}]
    assert not check(ring)
    chain = lambda: None  # noqa: E731
    for _ in range(30_000):
        chain = Box(chain)
    assert {(finding.rule, finding.severity) for finding in check(chain)} == {
        ("unpicklable-lambda", "error"),
        ("unpicklable-object", "warning"),
    }


class Exits:
    def __reduce__(self):
        sys.exit("s3cret")


class NoRecipe:
    def __reduce__(self):
        return 5


class Recurses:
    def __reduce_ex__(self, protocol):
        return self.__reduce_ex__(protocol)


class Liar:
    def __getattribute__(self, name):
        raise RuntimeError("s3cret")

    def __eq__(self, other):
        raise RuntimeError

    __repr__ = __hash__ = __bool__ = __len__ = None


class Secretive(type):
    def __getattribute__(cls, name):
        if name == "__qualname__" and vars(cls).get("is_secret"):
            raise RuntimeError("s3cret")
        return super().__getattribute__(name)


def nameless():
    return Secretive("Nameless", (), {"is_secret": True})()


class Endless:
    def __reduce__(self):
        return Endless, (Endless(),)


class Branches:
    def __reduce__(self):
        return Branches, (Branches(), Branches())


@pytest.mark.parametrize("hostile", [Exits, NoRecipe, Recurses, Liar, nameless, Endless])
def test_a_hostile_object_is_a_finding_and_hides_no_other(hostile):
    report = check([hostile(), lambda: None])
    assert sorted(finding.rule for finding in report) == ["unpicklable-lambda", "unpicklable-object"]
    assert "s3cret" not in repr(report)


def test_a_bug_in_describing_is_not_blamed_on_the_object(monkeypatch):
    monkeypatch.setattr(describe, "allocation_site", operator.getitem)  # It takes other arguments.
    report = check([lambda: None, threading.Lock()])
    function, lock = sorted(report, key=lambda finding: finding.line is None)
    assert function.rule == "unpicklable-lambda"
    assert (lock.rule, lock.severity) == ("incomplete-analysis", "error")
    assert "a fault in jupyter-spawnsafe" in lock.message and "TypeError in describe.py" in lock.message


def test_a_bug_in_walking_is_not_taken_for_a_refusal(monkeypatch):
    monkeypatch.setattr(parts, "_is_ordinary", operator.getitem)
    assert [(finding.rule, finding.severity) for finding in check(Box())] == [("incomplete-analysis", "warning")]


def test_objects_of_different_types_in_one_list_are_each_reported():
    assert [finding.route for finding in check([threading.Lock(), sys, threading.Lock()])] == [
        "obj[0]  (and 1 more like it)",
        "obj[1]",
    ]


def test_the_public_findings_hold_plain_strings():
    assert type(check([lambda: None])[0].route) is str


def test_a_walk_without_end_says_that_it_stopped():
    assert [obstacle.kind for obstacle in Walk([Payload(Branches(), "obj")], seconds=0.2).obstacles] == ["unread"]


class Streams(Box):
    def __reduce__(self):
        return list, (), None, self.content


def test_no_iterator_is_consumed():
    numbers, plain, streamed, listed = (n for n in range(3)), iter([1, 2]), (n for n in range(2)), iter([lambda: 0])
    report = check([numbers, plain, Streams(streamed), Streams(listed)])
    assert sorted(f.rule for f in report) == ["incomplete-analysis", "unpicklable-lambda", "unpicklable-object"]
    assert [len(list(each)) for each in (numbers, plain, streamed, listed)] == [3, 2, 2, 1]


def test_no_reference_is_kept():
    box = Box([lambda: None, Exits(), threading.Lock()])
    alive = weakref.ref(box)
    gc.disable()
    try:
        report = check(box)
        del box
        assert alive() is None and len(report) == 3
    finally:
        gc.enable()


def test_a_long_key_is_not_shown():
    table = {"hf_" + "x" * 34: lambda: None}
    assert check(table)[0].route == "list(obj.values())[0]"


def test_what_multiprocessing_sends_passes_and_no_descriptor_is_duplicated():
    context = multiprocessing.get_context("spawn")
    shared = [context.Queue(), context.Lock(), context.Value("i"), context.RawArray("d", 3), *context.Pipe()]
    process = context.Process(target=print, args=(shared,))
    count = getattr(psutil.Process(), "num_fds", int)
    before = count(), threading.active_count()
    assert not check(process)
    assert (count(), threading.active_count()) == before
    assert process.pid is None
    (obstacle,) = Walk([Payload(shared[0], "obj", transfer="message")]).obstacles
    assert obstacle.kind == "inherit-only"


class Private:
    def __hidden(self):
        pass

    def hidden(self):
        return self.__hidden


def test_a_private_method_pickles_but_does_not_load():
    method = Private().hidden()
    with pytest.raises(AttributeError):
        ForkingPickler.loads(ForkingPickler.dumps(method))
    assert [finding.rule for finding in check(method)] == ["fails-on-load"]


def test_arrays_of_objects_are_read():
    numpy = pytest.importorskip("numpy")
    cells = numpy.array([[None, None], [lambda: 0, None]])
    (finding,) = check([numpy.zeros(3), cells])
    assert finding.route == "obj[1].flat[2]"
    assert len(check(numpy.array([(1, lambda: 0)], dtype=[("id", "i4"), ("step", "O")]))) == 1


@pytest.mark.torch
def test_torch():
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    model = torch.nn.ModuleDict({"head": torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())})
    model.head[1].op = lambda x: x
    assert check(model)[0].route == "obj.head[1].op"
    assert not any(parameter.is_shared() for parameter in model.parameters())

    in_graph = torch.ones(2, requires_grad=True) * 2
    assert refuses(in_graph) and "detach" in check(in_graph)[0].help

    data = TensorDataset(torch.zeros(4))
    assert not check(DataLoader(data, num_workers=2, sampler=(n for n in range(4))))
    assert not data.tensors[0].is_shared() and not multiprocessing.active_children()
    loaders = {
        name: DataLoader(data, num_workers=count, collate_fn=lambda b: b) for name, count in [("a", 0), ("b", 2)]
    }
    assert [(f.severity, f.route) for f in check(loaders)] == [
        ("error", "DataLoader(collate_fn) -> obj['b'].collate_fn  (and 1 more like it)")
    ]
    assert check(loaders["a"]).ok and len(check(loaders["a"])) == 1
