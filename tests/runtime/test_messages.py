"""Tasks, results and queue items that stock multiprocessing refuses under every start method."""

import pytest

from tests import harness
from tests.runtime.programs import printed

pytestmark = pytest.mark.parametrize("method", [method for method in harness.METHODS if method != "forkserver"])


def test_lambdas_bring_what_a_live_pool_lacks(tmp_path, method):
    program = """
        step, options, seen = 0, {"k": 0}, []
        with mp.Pool(1) as pool:
            for step in (1, 2):
                options["k"] = 10 * step
                print(pool.map(lambda x: x + step + options["k"], [0]))
            print(pool.map(lambda x: seen.append(x) or len(seen), range(3), 1))
            import xml.dom.minidom
            print(pool.apply(lambda: xml.dom.minidom.parseString("<a/>").firstChild.tagName))
    """
    assert printed(tmp_path, program, method) == ["[11]", "[22]", "[1, 2, 3]", "a"]


def test_definitions_made_after_the_pool_started(tmp_path, method):
    program = """
        import dataclasses, enum
        with mp.Pool(1) as pool:
            class Colour(enum.Enum):
                RED = 1
            @dataclasses.dataclass
            class Paint:
                colour: Colour
                coats: int
            extra = 2
            def repaint(paint):
                return Paint(paint.colour, paint.coats + extra)
            print(pool.map(repaint, [Paint(Colour.RED, 1)] * 2, 1) == [Paint(Colour.RED, 3)] * 2)
            def repaint(paint):
                return "second"
            print(pool.apply(repaint, (None,)))
    """
    assert printed(tmp_path, program, method) == ["True", "second"]


def test_local_classes_keep_their_identity_and_their_parent_s_state(tmp_path, method):
    program = """
        def factory():
            class Local(Exception):
                count = 0
            return Local
        early = factory()
        def touch(item):
            type(item).count += 1
            return item, isinstance(item, early)
        def throw(cls):
            raise cls("thrown")
        with mp.Pool(1) as pool:
            for cls in (early, factory()):
                item, is_early = pool.apply(touch, (cls(),))
                print(type(item) is cls, is_early, cls.count)
                try:
                    pool.apply(throw, (cls,))
                except cls as error:
                    print(error)
    """
    assert printed(tmp_path, program, method) == ["True True 0", "thrown", "True False 0", "thrown"]


def test_a_closure_shares_the_message_s_memo(tmp_path, method):
    program = """
        def make():
            box = []
            def count(n):
                return n and 1 + count(n - 1)
            return (lambda other: (other is box, count(3))), box
        function, box = make()
        print(ask(function, box))
    """
    assert printed(tmp_path, program, method) == ["(True, 3)"]


def test_a_named_closure_keeps_its_state_between_tasks(tmp_path, method):
    program = """
        def counted(function):
            calls = 0
            def wrapper(x):
                nonlocal calls
                calls += 1
                return function(calls)
            return wrapper
        @counted
        def task(x): return x
        with mp.Pool(1) as pool:
            print(pool.map(task, range(3), 1))
    """
    assert printed(tmp_path, program, method) == ["[1, 2, 3]"]


def test_a_package_s_lambda_and_a_reloaded_class(tmp_path, method):
    program = """
        import importlib
        write("zoo.py", "BASE = 5\\nsteps = [lambda x: x + BASE]\\nclass Pet:\\n    def name(self): return 'old'\\n")
        import zoo
        step, pet = zoo.steps[0], zoo.Pet()
        importlib.reload(zoo)
        print(ask(step, 1), ask(pet.name), type(ask(lambda x: x, pet)) is type(pet))
    """
    assert printed(tmp_path, program, method) == ["6 old True"]


def test_what_cannot_be_sent_raises_at_once_with_its_path(tmp_path, method):
    program = """
        from concurrent.futures import ProcessPoolExecutor
        class Holder:
            def __init__(self): self.parts = {"rows": (n for n in [])}
        def use(data): ...
        holder = Holder()
        for send in (mp.Queue().put, mp.JoinableQueue().put, mp.SimpleQueue().put, mp.Pipe()[0].send):
            print(failure(send, holder))
        with mp.Pool(1) as pool, ProcessPoolExecutor(1) as executor:
            print(failure(pool.map, use, [holder]))
            print(failure(lambda: list(executor.map(use, [holder]))))
            print(failure(pool.apply, Holder))
            print(failure(executor.submit(Holder).result))
            print(pool.apply(abs, (-1,)), executor.submit(abs, -1).result())
    """
    *errors, alive = printed(tmp_path, program, method)
    for root, error in zip(["holder"] * 4 + ["data"] * 2 + ["result"] * 2, errors, strict=True):
        assert f"{root}.parts['rows'] (of type generator)" in error.replace("\\", "")
        assert "keep a list" in error
    assert alive == "1 1"


def test_a_carried_global_raises_only_when_it_is_used(tmp_path, method):
    program = """
        with mp.Pool(1) as pool:
            numbers = (n for n in [1])
            for use in (False, True):
                print(failure(pool.apply, lambda use: use and next(numbers), (use,)))
    """
    unused, used = printed(tmp_path, program, method)
    assert unused == "no error"
    assert used.startswith("UnsentError: numbers (of type generator)")


def test_the_stock_error_s_type_still_catches(tmp_path, method):
    program = """
        try:
            ask(id, mp.Lock())
        except RuntimeError as error:
            print(error)
    """
    assert "when it starts" in printed(tmp_path, program, method)[0]


def test_a_pool_answers_what_it_cannot_unpickle_and_goes_on(tmp_path, method):
    program = """
        class Bomb:
            def __reduce__(self): return explode, ()
        def explode(): raise EOFError("boom")
        def make(_): return Bomb()
        with mp.Pool(1) as pool:
            print(failure(pool.map, id, [1, Bomb()], 1))
            print(failure(list, pool.imap(make, range(300))))
            print(pool.apply(abs, (-1,)))
            pool.map_async(id, [Bomb()] * 20000, 1)
    """
    assert printed(tmp_path, program, method) == [
        "UnloadableError: a task could not be rebuilt in the worker (EOFError: boom)",
        "UnloadableError: a result could not be rebuilt in the parent (EOFError: boom)",
        "1",
    ]


def test_a_pool_answers_for_its_initializer(tmp_path, method):
    program = """
        def once():
            if not os.path.exists("tried"):
                write("tried", "")
                raise OSError("not yet")
        for initializer, arguments in ((int, ("x",)), (sys.exit, (3,)), (once, ())):
            pool = mp.Pool(1, initializer, arguments)
            print(failure(pool.map, abs, range(5)))
            pool.close()
            pool.join()
    """
    assert printed(tmp_path, program, method) == [
        "ValueError: invalid literal for int() with base 10: 'x'",
        "RuntimeError: the pool's initializer exited with 3",
        "no error",
    ]


def test_a_full_queue_is_still_full(tmp_path, method):
    program = """
        jobs = mp.Queue(1)
        jobs.put(lambda: 1)
        print(failure(jobs.put_nowait, 2), failure(jobs.put, 2, True, 0.01), jobs.get(timeout=60)())
    """
    assert printed(tmp_path, program, method) == ["Full:  Full:  1"]


def test_an_older_worker_does_not_make_later_tasks_carry_their_globals(tmp_path, method):
    program = """
        from concurrent.futures import ProcessPoolExecutor
        forgotten = mp.Pool(1)
        class Witness:
            def __reduce__(self): copies.append(1); return int, ()
        copies, witness = [], Witness()
        def task(_): return witness is not None
        with mp.Pool(1) as pool, ProcessPoolExecutor(1) as executor:
            executor.submit(abs, 1).result()
            copies.clear()
            print(all(pool.map(task, range(3), 1)), all(executor.map(task, range(3))), copies)
        print(forgotten.apply(task, (0,)), copies)
    """
    assert printed(tmp_path, program, method) == ["True True []", "True [1]"]


def test_what_a_worker_defines_comes_back_and_goes_out_again(tmp_path, method):
    program = """
        import dataclasses, enum
        def make():
            class Mode(enum.Enum):
                ON = 1
            class Base:
                __slots__ = ()
                def name(self): return "base"
            @dataclasses.dataclass
            class Item(Base):
                mode: Mode
                def name(self): return super().name() + suffix
            count = 0
            def bump():
                nonlocal count
                count += 1
            return Item(Mode.ON), bump, lambda: count
        suffix = "!"
        with mp.Pool(1) as pool:
            item, bump, peek = pool.apply(make)
            bump()
            suffix = "?"
            print(item.name(), peek(), pool.apply(lambda x: x, (item,)) == item, pool.apply(item.name))
    """
    assert printed(tmp_path, program, method) == ["base? 1 True base!"]
