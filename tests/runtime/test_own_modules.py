"""The user's own modules are rebuilt in a worker, and never run again."""

import pytest

from tests.runtime.programs import printed, run

# Each prints what it would under fork. `RAN` makes a module fail if it runs a second time.
PRELUDE = """
        RAN = "import os as _os; _os.mkdir('ran_' + __name__)\\n"
        def module(path, text): write(path, RAN + __import__("textwrap").dedent(text))
"""
PROGRAMS = {
    "closures, defaults and caches": (
        """
        module("helper.py", '''
            import functools
            def counter():
                count = 0
                def bump():
                    nonlocal count
                    count += 1
                    return count
                return bump
            bump = counter()
            def keep(x, kept=[]): kept.append(x); return kept
            @functools.lru_cache
            def settings(): return {}
        ''')
        import helper
        helper.bump(), helper.keep(1), helper.settings().update(a=1)
        def task(): return helper.bump(), helper.keep(2), helper.settings()
        print(give(task), ask(helper.keep, 3))
        """,
        "(2, [1, 2], {'a': 1}) [1, 3]",
    ),
    "classes that refer to each other across modules": (
        """
        module("pkg/__init__.py", "")
        module("pkg/base.py", '''
            import dataclasses, enum
            class Base:
                registry = {}
                def __init_subclass__(cls): Base.registry[cls.__name__] = cls
            class Color(enum.Enum): RED = 1
            @dataclasses.dataclass(frozen=True)
            class Key: color: Color = Color.RED
        ''')
        module("pkg/kinds.py", '''
            from . import base
            class A(base.Base):
                table = {base.Key(): 1}
                def __setstate__(self, state): self.state = base.Color.RED.name
            class B(A): other = A
            one = A(); one.x = 1
        ''')
        from pkg import base, kinds
        def task(cls):
            found = kinds.A.table[base.Key()]
            return list(cls.registry), kinds.B.other is kinds.A, found, kinds.one.state, kinds.B()
        *facts, result = ask(task, base.Base)
        print(*facts, type(result) is kinds.B, give(getattr, base.Key(), "color") is base.Color.RED)
        """,
        "['A', 'B'] True 1 RED True True",
    ),
    "one object in two modules and the notebook": (
        """
        module("first.py", "shared = []")
        module("second.py", "from first import shared\\ndef add(): shared.append(1)")
        import first, second
        mine = first.shared
        def task(): second.add(); return mine, first.shared is mine
        print(give(task))
        """,
        "([1], True)",
    ),
    "a module is looked through": (
        """
        module("conf.py", '''
            "About."
            b, a = 1, 2
            def __getattr__(name):
                if name == "lazy": return a
                raise AttributeError(name)
        ''')
        import conf
        def names(): return [name for name in vars(conf) if name[0] != "_"]
        def imports():
            from conf import lazy, b
            del conf.a
            return lazy, b, hasattr(conf, "a"), conf.__spec__.name
        print(give(names), give(imports), give(getattr, conf, "b"))
        """,
        "['b', 'a'] (2, 1, False, 'conf') 1",
    ),
    "a module with a class of its own": (
        """
        module("fancy.py", '''
            import sys, types
            class Module(types.ModuleType):
                size = property(lambda self: 7)
            sys.modules[__name__].__class__ = Module
        ''')
        import fancy
        def task(): return fancy.size
        print(give(task))
        """,
        "7",
    ),
    "a package in a zip file": (
        """
        import zipfile
        with zipfile.ZipFile("code.zip", "w") as archive:
            archive.writestr("zipped/__init__.py", RAN + "import string; string.MARK = 1")
            archive.writestr("zipped/early.py", RAN + "def f(): return 1")
            archive.writestr("zipped/late.py", "from .early import f")
            archive.writestr("zipped/data.txt", "data")
        sys.path.append("code.zip")
        import zipped.early
        def task():
            import pkgutil, string, zipped.late
            return zipped.late.f(), pkgutil.get_data("zipped", "data.txt"), string.MARK
        print(ask(task))
        """,
        "(1, b'data', 1)",
    ),
    "what a module did to the standard library": (
        """
        module("setup_things.py", '''
            import copyreg, logging, sys
            logging.getLogger(__name__).addHandler(logging.StreamHandler(sys.stdout))
            class Odd: ...
            def reduce(odd): return str, ("reduced",)
            copyreg.pickle(Odd, reduce)
            def task(): logging.getLogger(__name__).error("logged"); return Odd()
        ''')
        import setup_things
        print(ask(setup_things.task))
        """,
        "logged\nreduced",
    ),
    "a named tuple that its own methods hold": (
        """
        module("shapes.py", '''
            from typing import NamedTuple
            class Point(NamedTuple):
                x: int
                y: int
                def moved(self, by=None): return self.x + by.x
            Point.moved.__defaults__ = (Point(1, 2),)
        ''')
        import shapes
        print(ask(shapes.Point(1, 1).moved))
        """,
        "2",
    ),
    "a worker's worker": (
        """
        module("helper.py", "size = 1\\ndef get(): return size")
        import helper
        helper.size = 2
        def inner(): return helper.get()
        def outer(): helper.size += 1; return ask(inner)
        print(give(outer))
        """,
        "3",
    ),
}


@pytest.mark.parametrize("title", PROGRAMS)
def test_a_worker_sees_what_a_forked_one_would(title, tmp_path):
    program, expected = PROGRAMS[title]
    result = run(tmp_path, PRELUDE + program)
    assert (result.ok().strip(), result.err) == (expected, "")


def test_large_data_is_sent_only_to_workers_that_may_read_it(tmp_path):
    program = """
        from jupyter_spawnsafe.runtime import switch
        write("helper.py", "big = bytes(5_000_000)\\ndef size(): return len(big)\\ndef f(): ...")
        import helper
        for target in (helper.f, helper.size):
            process = mp.Process(target=target)
            process.start(); process.join()
            print(process.exitcode, "helper.big (5.0 MB)" in switch.status())
        jupyter_spawnsafe.enable(exclude=["helper.big"])
        print(failure(ask, helper.size))
    """
    unread, read, excluded = printed(tmp_path, program)
    assert (unread, read) == ("0 False", "0 True")
    assert "'helper.big' was not sent to this worker, because --exclude" in excluded


def test_large_data_that_a_function_only_assigns_is_not_sent_to_a_pool(tmp_path):
    program = """
        from jupyter_spawnsafe.runtime import switch
        write("helper.py", "def f(): return 1")
        import helper
        def load():
            helper.unread = bytes(5_000_000)
            helper.read = bytes(6_000_000)
        def main():
            with mp.Pool(1) as pool:
                print(pool.apply(lambda: len(helper.read)))
        load()
        main()
        print("helper.read (6.0 MB)" in switch.status(), "helper.unread" in switch.status())
    """
    assert printed(tmp_path, program) == ["6000000", "True False"]


def test_a_module_that_a_record_lists_is_imported(tmp_path):
    program = """
        write("libs/thing/__init__.py", "import os\\nos.environ['THING'] = str(os.getpid())")
        def where(): return thing and os.environ["THING"]
        write("libs/thing-1.dist-info/RECORD", "thing/__init__.py,,\\n")
        sys.path.append("libs")
        import thing
        print(ask(where) == where())
    """
    assert printed(tmp_path, program) == ["False"]
