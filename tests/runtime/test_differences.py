"""One test for each row of docs/differences.md, with what fork gives beside what spawn gives."""

import re
import sys

import pytest

from tests import harness
from tests.runtime.programs import printed, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and glibc")

# The row's title: a program, what it prints under fork, and a pattern for what it prints with the reducers.
DIFFERENCES = {
    "Generators and connections": (
        """
        numbers = (n for n in [1])
        def use(): return next(numbers)
        print(failure(give, next, numbers)[:15], failure(ask, use)[:11])
        """,
        "no error no error",
        "UnsendableError UnsentError",
    ),
    "IPython": (
        """
        def get_ipython(): return "a shell"
        def shell(): return get_ipython()
        print(failure(ask, shell))
        """,
        "no error",
        "UnsentError: .*workers have no IPython.*",
    ),
    "Writable `mmap`": (
        """
        import mmap
        block = mmap.mmap(-1, 1)
        def poke(): block[0] = 1
        print(failure(ask, poke))
        """,
        "no error",
        "UnsentError: block .*shared_memory.*",
    ),
    "Deep nesting": (
        """
        nest = []
        for _ in range(100_000): nest = [nest]
        def size(): return len(nest)
        print(failure(ask, size))
        """,
        "no error",
        "UnsentError: the global nest .*RecursionError.*",
    ),
    "Globals that no code names": (
        """
        hidden = 1
        print(failure(ask, eval, "__import__('__main__').hidden + 1"))
        """,
        "no error",
        "UnsentError: the global 'hidden' was not sent.*",
    ),
    "What `__getstate__` drops": (
        """
        class Model:
            def __getstate__(self): return {}
        model = Model()
        model.cache = 1
        print(give(hasattr, model, "cache"))
        """,
        "True",
        "False",
    ),
    "String hashes": (
        """
        def bucket(): return hash("word")
        print(ask(bucket) == bucket())
        """,
        "True",
        "False",
    ),
    "Addresses": (
        """
        things = [[] for _ in range(3)]
        def addresses(): return list(map(id, things))
        print(ask(addresses) == addresses())
        """,
        "True",
        "False",
    ),
    "State inside C libraries": (
        """
        import ctypes
        def draw(): return ctypes.CDLL(None).rand()
        ctypes.CDLL(None).srand(7)
        print(ask(draw) == draw())
        """,
        "True",
        "False",
    ),
    "Other calls into installed packages": (
        """
        import gc
        gc.set_threshold(123)
        print(ask(gc.get_threshold)[0] == 123)
        """,
        "True",
        "False",
    ),
    "Imports": (
        """
        sys.path.append(os.path.abspath("site-packages"))
        write("site-packages/noisy.py", "with open('imports', 'a') as log: log.write('x')\\ndef f(): ...")
        import noisy, colorsys
        def loaded(): return noisy.f() or "color" + "sys" in sys.modules
        print(ask(loaded), open("imports").read())
        """,
        "True x",
        "False xxx",
    ),
    "Fork hooks": (
        """
        forked = []
        os.register_at_fork(after_in_child=lambda: forked.append(1))
        def look(): return forked
        print(ask(look))
        """,
        "[1]",
        r"\[\]",
    ),
    "Descriptor numbers": (
        """
        os.dup2(os.open(os.devnull, os.O_RDONLY), 99)
        print(failure(ask, os.fstat, 99))
        """,
        "no error",
        "OSError.*",
    ),
    "Read positions": (
        """
        write("data", "ab")
        file = open("data", "rb", buffering=0)
        def read(): return file.read(1)
        print(ask(read), read())
        """,
        "b'a' b'b'",
        "b'a' b'a'",
    ),
    "Unflushed writes": (
        """
        log = open("log", "w")
        give(log.write, "kept")
        print(repr(open("log").read()))
        """,
        "''",
        "'kept'",
    ),
    "Views of object arrays": (
        """
        import numpy as np
        whole = np.array([1, "a"], object)
        view = whole[:1]
        def change(): view[0] = 2; return whole[0]
        print(ask(change))
        """,
        "2",
        "1",
    ),
    "Autograd graphs": (
        """
        import torch
        loss = torch.ones(1, requires_grad=True) * 2
        def has_graph(): return loss.grad_fn is not None
        print(ask(has_graph))
        """,
        "True",
        "False",
    ),
    "Orphans": (
        """
        import time
        def outlive(): time.sleep(2); print("still here", flush=True)
        def parent(): mp.Process(target=outlive, daemon=True).start(); os._exit(0)
        process = mp.Process(target=parent)
        process.start(); process.join(); time.sleep(4); print("end")
        """,
        "still here\nend",
        "end",
    ),
}
NEEDS = {"Views of object arrays": "numpy", "Autograd graphs": "torch"}


@pytest.mark.parametrize(
    "title", [pytest.param(title, marks=[pytest.mark.torch] * (title in NEEDS)) for title in DIFFERENCES]
)
def test_the_difference_is_as_described(title, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    program, under_fork, under_spawn = DIFFERENCES[title]
    assert "\n".join(printed(tmp_path / "fork", program, "fork", enable=None)) == under_fork
    assert re.fullmatch(under_spawn, "\n".join(printed(tmp_path / "spawn", program)))


def test_the_page_lists_exactly_these():
    page = (harness.ROOT / "docs" / "differences.md").read_text("utf-8")
    assert re.findall(r"^\| \*\*(.+?)\*\*", page, re.M) == list(DIFFERENCES)


def test_hash_draws_a_warning_unless_the_seed_is_fixed(tmp_path, monkeypatch):
    program = DIFFERENCES["String hashes"][0]
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    assert "bucket calls hash()" in run(tmp_path, program).err
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    assert run(tmp_path, program) == harness.Result(0, "True\n", "")


def test_differences_that_can_be_seen_are_warned_of_once(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    program = """
        import warnings
        class Model:
            def __getstate__(self): return {"file": None}
        model = Model()
        model.table, model.file = {1: 2}, sys.stdin
        labels, stop_words = {"cat", "dog"}, {"a", "the"}
        def task(): return model and list(labels).index("cat"), "a" in stop_words, sorted(stop_words)
        for _ in range(2):
            warnings.simplefilter("always")
            ask(task)
    """
    said = run(tmp_path, program).err
    assert (said.count("leaves out Model.table"), said.count("the set 'labels'")) == (1, 1)
    assert "Model.file" not in said
    assert "stop_words" not in said
