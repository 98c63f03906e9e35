"""Objects of the standard library that pickle refuses, or copies without their identity."""

import shutil
import sys

import pytest

from tests.runtime.against_fork import assert_same, printed

DATABASE = """
        import sqlite3
        db = sqlite3.connect("a b.db")
        db.executescript("create table t (n integer, p pair); insert into t values (1, '1;2'), (2, '3;4');")
        db.close()
"""


@pytest.mark.posix
def test_sqlite_connections_arrive_with_their_options(tmp_path):
    program = """
        sqlite3.register_converter("pair", lambda text: text.split(b";"))
        class Own(sqlite3.Connection): pass
        plain = sqlite3.connect("a b.db", factory=Own, isolation_level=None)
        plain.label = "own"
        plain.execute("pragma case_sensitive_like = 1")
        plain.execute("pragma foreign_keys = 1")
        plain.execute("attach 'a b.db' as other")
        reader = sqlite3.connect("file:a b.db?mode=ro", uri=True, detect_types=sqlite3.PARSE_DECLTYPES)
        reader.row_factory = sqlite3.Row
        named = sqlite3.connect("a b.db", detect_types=sqlite3.PARSE_COLNAMES)
        named.text_factory = bytes
        cursor = reader.cursor()
        rows = cursor.execute("select * from t").fetchall()
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        show(
            plain=lambda: (type(plain), plain.label, plain.isolation_level, [*plain.execute("select * from t")]),
            pragmas=lambda: plain.execute("select 'a' like 'A', * from pragma_foreign_keys, other.t").fetchall(),
            reader=lambda: [dict(row) for row in reader.execute("select * from t")],
            read_only=lambda: failure(reader.execute, "delete from t"),
            named=lambda: named.execute('select p, p as "q [pair]" from t').fetchall(),
            cursor=lambda: (cursor.description, cursor.connection is reader, cursor.execute("select 7").fetchone()[0]),
            rows=lambda: [(row["n"], row.keys()) for row in rows],
            closed=lambda: failure(db.execute, "select 1"),
            write=lambda: plain.execute("insert into t values (3, '5;6')").rowcount,
        )
        print(plain.execute("select count(*) from t").fetchone())
    """
    assert assert_same(tmp_path, DATABASE + program)[-1] == "(3,)"


@pytest.mark.posix
def test_a_sqlite_connection_that_a_new_one_would_not_equal_is_refused(tmp_path):
    program = """
        def after(change):
            connection = sqlite3.connect("a b.db")
            kept = change(connection)
            print(refusal([connection, kept]).splitlines()[0])
            connection.close()
        after(lambda db: db.execute("delete from t"))
        after(lambda db: db.execute("create temp table u (n)"))
        after(lambda db: db.create_function("abs", 1, len))
        after(lambda db: db.create_collation("mine", max))
        after(lambda db: db.set_authorizer(lambda *_: 0))
        after(lambda db: db.execute("select * from t"))
        after(lambda db: db.execute("attach ':memory:' as other"))
        after(lambda db: (write("new.db", ""), os.replace("new.db", "a b.db")))
    """
    causes = ["transaction", "temporary", "functions", "collations", "authorizer", "middle of", "memory", "replaced"]
    for cause, line in zip(causes, printed(tmp_path, DATABASE + program), strict=True):
        assert line.startswith("UnsendableError") and cause in line


@pytest.mark.posix
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_library_arrives_with_its_prototypes(tmp_path):
    program = """
        import ctypes, subprocess
        import numpy as np
        write("own.c", '''
            typedef struct { int n; double *at; } Span;
            double first(Span *span) { return span->at[0] + span->n; }
            double second(double *at) { return at[1]; }
            int apply(int (*f)(int), int n) { return f(n); }
        ''')
        subprocess.run("cc -shared -fPIC own.c -o own.so".split(), check=True)
        class Span(ctypes.Structure):
            _fields_ = [("n", ctypes.c_int), ("at", ctypes.POINTER(ctypes.c_double))]
        library = ctypes.CDLL("./own.so", use_errno=True)
        library.first.argtypes, library.first.restype = [ctypes.POINTER(Span)], ctypes.c_double
        second = library["second"]
        second.argtypes, second.restype = (np.ctypeslib.ndpointer("f8", flags="C"),), ctypes.c_double
        second.errcheck = lambda result, *_: -result
        Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)
        apply, double = library.apply, Callback(lambda n: 2 * n)
        apply.argtypes = [Callback, ctypes.c_int]
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        show(
            structure=lambda: library.first(Span(2, (ctypes.c_double * 1)(0.5))),
            array=lambda: (second(np.arange(3.0)), failure(second, np.arange(3))[:13]),
            callback=lambda: (apply(double, 4), apply is library.apply, apply(Callback(abs), -3)),
        )
    """
    assert assert_same(tmp_path, program, warning="./own.so afresh")[0] == "structure: 2.5"


@pytest.mark.posix
def test_nans_and_infinities_keep_their_identity(tmp_path):
    program = """
        import math
        from collections import Counter
        MISSING = float("nan")
        values = [math.nan, MISSING, *[float("nan")] * 2, float("nan"), math.inf, float("inf")]
        alias = values
        show(
            named=lambda: [(each is math.nan, each is MISSING, each is math.inf) for each in values],
            counted=lambda: (list(Counter(values).values()), alias is values),
        )
        def is_nan(value): print(value is math.nan, flush=True)
        with mp.Pool(2, is_nan, (math.nan,)) as pool:
            pool.close()
            pool.join()
    """
    assert assert_same(tmp_path, program)[1] == "counted: ([1, 1, 2, 1, 2], True)"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a fork server")
def test_more_open_files_than_a_fork_server_takes(tmp_path):
    program = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))  # A Mac starts with 256.
        for n in range(300): write(f"{n}.txt", str(n))
        files = [open(f"{n}.txt") for n in range(300)]
        print(give(lambda: sum(int(file.read()) for file in files)))
    """
    assert printed(tmp_path, program, "forkserver") == ["44850"]


def test_the_error_shows_copyreg_and_that_cures_it(tmp_path):
    program = """
        import copyreg, zlib
        squeezer = zlib.compressobj(1)
        print(refusal(squeezer))
        copyreg.pickle(type(squeezer), lambda obj: (zlib.compressobj, (1,)))
        print(give(lambda own: own is squeezer and zlib.decompress(own.compress(b"a") + own.flush()), squeezer))
    """
    error, result = printed(tmp_path, program)
    assert "copyreg.pickle(type(the_object), lambda obj:" in error
    assert result == "b'a'"


def test_no_placeholder_is_put_inside_a_librarys_object(tmp_path):
    program = """
        write("site-packages/boxes.py", "class Box:\\n    def __init__(self, *items): self.items = list(items)")
        sys.path.append(os.path.abspath("site-packages"))
        from boxes import Box
        class Own: pass
        numbers = (n for n in ())
        own, inner = Own(), Own()
        inner.numbers, inner.size = numbers, 3
        own.size, own.nested, own.beside, own.safe = 2, Box(Box(numbers)), Box(numbers), Box(inner)
        own.pairs = enumerate(numbers)
        def look():
            errors = [failure(lambda: box.items) for box in (own.nested, own.beside)]
            return *errors, failure(next, own.pairs)[:11], own.size + own.safe.items[0].size
        print(*give(look), refusal(Box(Box(numbers))), sep="\\n")
    """
    nested, beside, pairs, size, argument = printed(tmp_path, program)
    assert nested.startswith("UnsentError: own.nested.items[0].items[0] (of type generator)")
    assert "keeps all of own.nested (of type boxes.Box)" in nested
    assert beside.startswith("UnsentError: own.beside.items[0] (of type generator)")
    assert (pairs, size) == ("UnsentError", "5")
    assert argument.startswith("UnsendableError: args[0].items[0].items[0] (of type generator)")


@pytest.mark.posix
def test_the_constants_of_a_package_keep_their_identity(tmp_path):
    program = """
        def module(name, *lines): write(f"site-packages/paint/{name}.py", "\\n".join(lines))
        module("core", "class Mark: pass", "class Colour:", "    def __init__(self, n): self.n = n")
        module("tints", "from paint.core import Colour", "PALE = Colour(1)")
        module("__init__", "from .core import *", "from . import tints", "auto = Mark()", "Colour.RED = Colour(2)")
        sys.path.append(os.path.abspath("site-packages"))
        import paint
        held = [paint.auto, paint.Colour.RED, paint.tints.PALE]
        show(same=lambda: [held[0] is paint.auto, held[1] is paint.Colour.RED, held[2] is paint.tints.PALE])
    """
    assert assert_same(tmp_path, program) == ["same: [True, True, True]"]
