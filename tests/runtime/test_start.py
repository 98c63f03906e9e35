"""What is frozen when a worker starts, what is not, and how the user learns of it."""

import sys

import pytest

from tests import harness
from tests.runtime.programs import printed, run


def test_an_argument_that_cannot_be_sent_raises_in_the_parent(tmp_path):
    program = """
        import sqlite3
        class Data:
            def __init__(self): self.stream, self.db = iter(x for x in []), sqlite3.connect(":memory:")
        def work(dataset): ...
        print(failure(mp.Process(target=work, args=(Data(),)).start))
        print(failure(mp.Pool, 2, work, (Data(),)), mp.active_children())
    """
    result = run(tmp_path, program)
    lines = result.ok().splitlines()
    assert "dataset.stream (of type generator)" in lines[0]
    assert "dataset.db (of type sqlite3.Connection)" in lines[1]
    assert "connect in the worker" in lines[1]
    assert "initargs[0].stream" in lines[2]
    assert lines[3].endswith("[]")
    assert result.err == ""


def test_a_global_raises_when_it_is_used(tmp_path):
    program = """
        class Fragile:
            def __reduce__(self): return int, ("x",)
        state, fragile, secret = {"rows": [(n for n in [])]}, Fragile(), "hunter2"
        def rows(): return next(state["rows"][0])
        def broken(): return fragile + 1
        def excluded(): return secret.upper()
        def returned(): return secret
        with mp.Pool(1) as pool:
            for task in (rows, broken, excluded, returned, lambda: len(secret)):
                print(failure(pool.apply, task))
    """
    rows, broken, *excluded = printed(tmp_path, program, enable="exclude=['secret']")
    assert rows.startswith("UnsentError: state['rows'][0] (of type generator)")
    assert broken.startswith("UnsentError: the global 'fragile' could not be rebuilt in this worker (ValueError")
    assert ["'secret' was not sent" in line and "--exclude" in line for line in excluded] == [True] * 3


def test_only_what_workers_can_need_is_frozen_and_thawed(tmp_path):
    program = """
        class Witness:
            def __init__(self, name): self.name = name
            def __getstate__(self): print("frozen", self.name, flush=True); return self.name
            def __setstate__(self, name): print("thawed", name, flush=True)
        unnamed, named = Witness("unnamed"), Witness("named")
        def other(): return named
        def task(): ...
        process = mp.Process(target=task)
        process.start(); process.join()
        print("pool", flush=True)
        ask(task)
    """
    assert set(printed(tmp_path, program)[1:]) == {"frozen named"}


def test_workers_that_start_together_share_one_snapshot(tmp_path):
    program = """
        from concurrent.futures import ProcessPoolExecutor
        import types
        class Witness:
            def __reduce__(self): print("frozen", flush=True); return int, ()
        witness = Witness()
        def task(_): return witness
        with mp.Pool(3) as pool:
            pool.map(task, range(3))
        print("executor")
        with ProcessPoolExecutor(3) as executor:
            list(executor.map(task, range(3)))
    """
    assert printed(tmp_path, program) == ["frozen", "executor", "frozen"]


def test_a_large_global_draws_a_warning(tmp_path):
    result = run(tmp_path, "blob = bytes(120_000_000)\ndef size(): return len(blob)\nprint(ask(size))")
    assert result.ok() == "120000000\n"
    assert "LargeGlobalWarning: the global 'blob' (120 MB)" in result.err


def test_a_pool_answers_when_its_workers_cannot_start(tmp_path):
    program = """
        class Bomb:
            def __reduce__(self): return int, ("x",)
        with mp.Pool(1, id, (Bomb(),)) as pool:
            print(failure(pool.map, abs, [1]))
        box = []
        with mp.Pool(1, id, (box,), maxtasksperchild=1) as pool:
            box.append(n for n in [])
            print(failure(pool.map, abs, [1, 2], 1))
    """
    unloadable, unsendable = printed(tmp_path, program)
    assert "arguments could not be rebuilt (ValueError" in unloadable
    assert "a new worker of this pool could not start" in unsendable
    assert "initargs[0][0] (of type generator)" in unsendable


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_snapshot_has_no_name_and_is_private(tmp_path):
    program = """
        data = bytes(1_000_000)
        def look():
            len(data)
            links = [f"/proc/self/fd/{n}" for n in os.listdir("/proc/self/fd")]
            found = [os.stat(link) for link in links if os.path.isfile(link) and os.stat(link).st_size > 1e6]
            return [(status.st_nlink, oct(status.st_mode & 0o777)) for status in found]
        print(ask(look))
    """
    assert printed(tmp_path, program) == ["[(0, '0o600')]"]


def test_a_kernel_shows_workers_prints_and_their_cells(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run(harness.ENABLE)
        kernel.run("%%time\nimport textwrap\ntextwrap.MARK = 'é'")
        kernel.run(
            "import multiprocessing as mp, sys\n\n"
            "def speak(n):\n    print('worker', n, textwrap.MARK, end='' if n else '\\n')\n"
            "    print('aside', file=sys.stderr)\n    return 1 / (2 - n)  # the culprit"
        )
        output = kernel.run("with mp.Pool(1) as pool:\n    pool.map(speak, [0, 1])\nprint('!')")
        assert output.printed == "worker 0 é\nworker 1 é!\n"
        assert output.stderr == "aside\naside\n"
        traceback = kernel.attempt("with mp.Pool(1) as pool:\n    pool.map(speak, [2])").traceback
        assert 'File "<cell 3>", line 6, in speak' in traceback
        assert "return 1 / (2 - n)  # the culprit" in traceback
        kernel.run("write = sys.stdout.write\ndef say(word):\n    write(word + '\\n')\n    print('captured')")
        captured = kernel.run("%%capture\nwith mp.Pool(1) as pool:\n    pool.apply(say, ('direct',))")
        assert captured.printed == "direct\n"
        light = "def light():\n    open(sys.executable, 'rb').close()\n    return 'IPython' in sys.modules\n"
        assert kernel.run(light + "with mp.Pool(1) as pool:\n    print(pool.apply(light))").printed == "False\n"


@pytest.mark.torch
def test_torch_shares_what_it_would_share_without_us(tmp_path):
    program = """
        import torch, torch.multiprocessing as tmp
        def fill(rank, tensor): tensor[rank] = 7
        def echo(inbox, outbox): inbox.get().add_(1); outbox.put(None)
        result = torch.zeros(1)
        tmp.spawn(fill, (result,))
        inbox, outbox, sent = mp.Queue(), mp.Queue(), torch.zeros(1)
        process = mp.Process(target=echo, args=(inbox, outbox))
        process.start(); inbox.put(sent); outbox.get(); process.join()
        print(result.item(), sent.item())
    """
    assert printed(tmp_path, program) == ["7.0 1.0"]
