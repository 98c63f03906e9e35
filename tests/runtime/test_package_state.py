"""What a call has set in an installed package arrives, or draws a warning that names the call."""

import re
import textwrap

import pytest

from jupyter_spawnsafe.runtime.library_state.reach import looks_like_a_setting
from tests import harness
from tests.runtime.programs import run

PACKAGE = """
import collections, contextvars, functools, random, threading
class Level:
    def __init__(self, name): self.name = name
class Config:
    __slots__ = ("size", "nested")
class Base:
    handlers = []
_level = None
LOW, HIGH = Level("low"), Level("high")
_fallback = LOW
config = Config(); config.size = 1; config.nested = {"a": {"b": 1}, "gone": 1}
_by_type = collections.OrderedDict({int: "int"})
_names = {"a", "b"}
_table = {str(n): n for n in range(1000)}
_local, _variable, _random = threading.local(), contextvars.ContextVar("v"), random.Random()
_client, _ready, _cache = None, False, {}
def _closure():
    value = 0
    def put(new):
        nonlocal value
        value = new
    return put, lambda: value
_put, _get = _closure()
@functools.singledispatch
def show(x): return "thing"
def tune(handler):
    global _level, _fallback
    _level = _fallback = HIGH
    config.size = 2; config.nested["a"]["b"] = 2; del config.nested["gone"]
    Base.handlers.append(handler); Base.extra = 1
    _by_type[str] = "str"; _names.add("c"); _table["5"] = -5
    _local.x = 1; _variable.set(2); _random.seed(3); _put(4)
    show.register(int, lambda x: "int")
    _cache["open"] = (n for n in [])
def report():
    return (_level is HIGH, _fallback is HIGH, LOW.name, config.size, config.nested, [h() for h in Base.handlers],
        Base.extra, list(_by_type.values()), sorted(_names), _table["5"], _local.x, _variable.get(), _random.random(),
        _get(), show(1))
def is_ready(): return _ready
def connect():
    global _client, _ready
    _client, _ready = (n for n in []), True
"""


def install(folder, files):
    for name, text in files.items():
        (folder / "site-packages" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "site-packages" / name).write_text(text)


def run_with(folder, program, files, enable=""):
    install(folder, files)
    return run(folder, 'sys.path.append(os.path.abspath("site-packages"))\n' + textwrap.dedent(program), enable=enable)


@pytest.mark.parametrize("is_late", [False, True], ids=["on before the import", "on after the call"])
def test_every_kind_of_state_arrives(tmp_path, is_late):
    program = """
        import lib, jupyter_spawnsafe
        lib.tune(lambda: "handled")
        jupyter_spawnsafe.enable()
        print(ask(lib.report), lib.report(), sep="\\n")
    """
    result = run_with(tmp_path, program, {"lib.py": PACKAGE}, None if is_late else "")
    in_worker, in_parent = result.ok().splitlines()
    assert (in_worker, result.err) == (in_parent, "")


def test_an_entry_that_is_replaced_in_a_very_long_table_arrives(tmp_path):
    package = """
        def plain(): return "plain"
        by_name = {name: plain for name in {str(n) for n in range(6000)}}
        by_code = [plain] * 6000
        untouched = [*{str(n) for n in range(6000)}, (n for n in [])]
        def register(handler): by_name["5"] = by_code[5] = handler
        def handle(): return by_name["5"](), by_code[5](), by_code[6]()
    """
    program = """
        import lib
        lib.register(lambda: "mine")
        print(*ask(lib.handle))
    """
    result = run_with(tmp_path, program, {"lib.py": textwrap.dedent(package)})
    assert (result.ok(), result.err) == ("mine mine plain\n", "")


def test_what_cannot_be_sent_is_named_once_and_its_flag_stays_too(tmp_path):
    program = """
        import lib
        lib.connect()
        def look(): return lib.is_ready()
        print(ask(look), ask(look))
    """
    result = run_with(tmp_path, program, {"lib.py": PACKAGE})
    assert result.ok() == "False False\n"
    assert result.err.count("workers will not see lib._client, as lib.connect() (program.py, line ") == 1


def test_plug_ins_are_there(tmp_path):
    files = {
        "host.py": "formats = []\ndef get(): return formats",
        "by_import.py": "import host\nhost.formats.append('import')\nVERSION = 1",
        "by_call.py": "def register():\n    import host\n    host.formats.append('call')",
    }
    program = """
        import host, by_import, by_call
        by_import.VERSION, by_call.register()
        def task():
            import by_import
            return host.get()
        print(ask(task))
    """
    assert run_with(tmp_path, program, files).ok() == "['import', 'call']\n"


def test_a_new_value_keeps_the_packages_sentinels_and_what_the_notebook_names(tmp_path):
    package = """
class Sentinel: ...
defaults = {"a": Sentinel()}
class Loader:
    options = {}
def set_up(): Loader.options = {**defaults, "b": lambda: 1}
def look(): return Loader.options["a"] is defaults["a"], len(Loader.options)
"""
    program = """
        import lib
        lib.set_up(), len(lib.Loader.options)
        print(ask(lib.look))
    """
    assert run_with(tmp_path, program, {"lib.py": package}).ok() == "(True, 2)\n"


def test_a_setting_of_the_standard_library(tmp_path):
    program = """
        import sqlite3, xml.etree.ElementTree as tree
        tree.register_namespace("mine", "urn:mine")
        sqlite3.register_adapter(complex, str)
        def task():
            row = sqlite3.connect(":memory:").execute("select ?", (1j,)).fetchone()
            return tree.tostring(tree.Element("{urn:mine}a"))[:7], row
        print(ask(task))
    """
    result = run(tmp_path, program)
    assert (result.ok(), result.err) == ("(b'<mine:a', ('1j',))\n", "")


def test_a_setting_in_c_is_named_with_its_cell_unless_workers_make_it(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run(harness.ENABLE)
        kernel.run("import codecs, multiprocessing as mp\ndef start():\n    codecs.register(print)")
        assert kernel.run("mp.Pool(1, start).terminate()").stderr == ""
        kernel.run("\ncodecs.register_error('skip', print)")
        assert "what codecs.register_error() (cell 4, line 1) has set" in kernel.run("mp.Pool(1).terminate()").stderr


def test_state_is_set_before_the_packages_objects_are_rebuilt(tmp_path):
    package = """
units = {}
def define(name, size): units[name] = size
class Length:
    def __init__(self, unit): self.unit, self.size = unit, units.get(unit)
    def __reduce__(self): return Length, (self.unit,)
"""
    program = """
        import lib
        lib.define("span", 9)
        length = lib.Length("span")
        print(give(getattr, length, "size"), ask(lambda: length.size))
    """
    result = run_with(tmp_path, program, {"lib.py": package})
    assert (result.ok(), result.err) == ("9 9\n", "")


def test_definitions_that_a_call_has_made_in_the_package(tmp_path):
    package = """
def create(name): exec(f"def make_{name}(): return {name}()\\nclass {name}: size = 3", globals())
"""
    program = """
        import lib
        lib.create("Box")
        box = lib.make_Box()
        print(give(lambda: (lib.make_Box().size, type(box) is lib.Box)), type(ask(lambda: box)) is lib.Box)
    """
    result = run_with(tmp_path, program, {"lib.py": package})
    assert (result.ok(), result.err) == ("(3, True) True\n", "")


def test_what_the_notebook_sets_on_an_object_survives_the_librarys_pickling(tmp_path):
    package = """
class Session:
    def __init__(self): self.headers, self.socket = {}, (n for n in [])
    def __getstate__(self): return {"headers": self.headers}
"""
    program = """
        import lib
        session = lib.Session()
        session.headers, session.timeout, session.socket = {"a": 1}, 4, (n for n in [])
        print(give(vars, session))
    """
    result = run_with(tmp_path, program, {"lib.py": package})
    assert (result.ok(), result.err) == ("{'headers': {'a': 1}, 'timeout': 4}\n", "")


def test_calls_that_end_in_c_out_of_sight_are_named(tmp_path):
    """The functions of `_codecs` stand for compiled code."""
    files = {
        "_engine.py": "from _codecs import register_error as set_handler",
        "base/__init__.py": "import ctypes\nNAMES = list(set('abcdefghij'))\nclass limits: ...",
        "front.py": "import _engine\nlevel = 0\ndef set_level(n):\n    global level\n    level = n\n"
        "def set_style(name): _engine.set_handler(name, print)",
        "store/__init__.py": "from _codecs import lookup as execute, encode as read, decode as show",
    }
    install(tmp_path, files)
    with harness.kernel(tmp_path) as kernel:
        kernel.run(harness.ENABLE)
        kernel.run("import sys\nsys.path.append('site-packages')\nimport base, front, store, multiprocessing as mp")
        kernel.run("base.limits()\nfront.set_level(1)\nfront.set_style('a')\nname = 'ascii'\nstore.execute(name);")
        kernel.run("own = bytearray(1)\nstore.show(own)\nstore.read('shown')")
        kernel.run("def task():\n    return store.read('a')")
        said = kernel.run("mp.Pool(1).terminate()").stderr
    named = re.findall(r"(\w+\.\w+)\(\) \(cell 3, line (\d)\)", said)
    assert sorted(named) == [("base.limits", "1"), ("front.set_style", "3"), ("store.execute", "5")]
    assert said.count("SpawnSafeWarning") == 3


@pytest.mark.parametrize("name", ["setdiff1d", "from_config", "is_enable", "setdefault"])
def test_a_name_that_only_resembles_a_setters(name):
    assert not looks_like_a_setting(name)


def test_a_handler_that_joins_a_librarys_own(tmp_path):
    package = """
import logging
class Loud(logging.Handler):
    def emit(self, record): print(record.msg.upper())
log = logging.getLogger("lib")
log.addHandler(Loud())
"""
    program = """
        import lib, logging
        logging.getLogger("lib").addHandler(logging.StreamHandler(sys.stdout))
        give(lambda: lib.log.error("both"))
    """
    result = run_with(tmp_path, program, {"lib.py": package})
    assert (result.ok(), result.err) == ("BOTH\nboth\n", "")


def test_a_global_in_capitals_that_a_setter_fills_is_no_constant(tmp_path):
    files = {
        "space/api.py": "_PROVIDER = None\ndef set_provider(new):\n    def put():\n        global _PROVIDER\n"
        "        _PROVIDER = new\n    put()",
        "space/sdk.py": "import space.api\nclass Provider:\n    def __init__(self): self.name = 'ours'",
    }
    program = """
        from space import api, sdk
        api.set_provider(sdk.Provider())
        print(ask(lambda: api._PROVIDER.name))
    """
    result = run_with(tmp_path, program, files)
    assert (result.ok(), result.err) == ("ours\n", "")


def test_a_stack_that_stands_for_a_patch_in_c_stays_behind_with_a_warning(tmp_path):
    files = {
        "_clock.py": "from _codecs import register_error as patch",
        "clock.py": "import _clock\nstack = []\nclass travel:\n    def start(self):\n        if not stack:\n"
        "            _clock.patch('late', print)\n        stack.append(1)",
    }
    program = """
        import clock
        trip = clock.travel()
        started = trip.start()
        print(ask(lambda: len(getattr(clock, "st" + "ack"))))
    """
    result = run_with(tmp_path, program, files)
    assert result.ok() == "0\n"
    assert "clock.travel()" in result.err and "keeps a part of it in C" in result.err


@pytest.mark.parametrize("target", ["_", "old"])
def test_a_setter_whose_result_is_assigned_draws_its_warning(tmp_path, target):
    files = {"engine/__init__.py": "import _engine\ndef set_style(name): _engine.set_handler(name, print)"}
    files["_engine.py"] = "from _codecs import register_error as set_handler"
    result = run_with(tmp_path, f"import engine\n{target} = engine.set_style('a')\ngive(int)", files)
    assert "engine.set_style()" in result.err and "keeps it in C" in result.err


def test_a_listener_in_a_weak_table_draws_a_warning_and_one_in_a_list_arrives(tmp_path):
    package = """
import weakref
weak, strong = weakref.WeakSet(), []
def listens(name): return lambda function: weak.add(function) or function
def hook(function): return strong.append(function) or function
"""
    program = """
        import events
        @events.listens("connect")
        def on_connect(): pass
        @events.hook
        def on_start(): return "started"
        print(ask(lambda: events.strong[0]()), ask(lambda: events.strong[0]()))
    """
    result = run_with(tmp_path, program, {"events.py": package})
    assert result.ok() == "started started\n"
    assert "may not call `on_connect`, which events.listens()" in result.err
    assert result.err.count("SpawnSafeWarning") == 1


def test_a_table_that_a_cache_leads_to_as_well_is_compared(tmp_path):
    package = """
import copy
class Registry:
    def __init__(self): self.cache, self.units = {}, {"m": 1}
registry = Registry()
registry.cache["m"] = copy.copy(registry)
def define(name, size): registry.units[name] = size
def size_of(name): return registry.units[name]
"""
    result = run_with(
        tmp_path, "import lib\nlib.define('span', 9)\nprint(ask(lib.size_of, 'span'))", {"lib.py": package}
    )
    assert (result.ok(), result.err) == ("9\n", "")


def test_a_name_that_the_notebook_adds_to_a_busy_package_arrives(tmp_path):
    package = """
for n in range(40): globals()[f"counter{n}"] = 0
def define(name, size):
    for n in range(40): globals()[f"counter{n}"] += 1
    globals()[name] = size
def look(): return [counter39, span]
"""
    program = """
        import lib
        lib.define("span", 9)
        print(ask(lib.look))
    """
    assert run_with(tmp_path, program, {"lib.py": package}).ok() == "[0, 9]\n"


def test_a_hash_that_an_object_keeps_stays_the_workers_own(tmp_path):
    package = """
class Symbol:
    def __init__(self, name): self.name, self._hash = name, None
    def __hash__(self):
        self._hash = self._hash or hash(self.name)
        return self._hash
MASS = Symbol("mass")
units = {MASS: "kg"}
def unit_of_mass(): return hash(MASS) == hash("mass") and units[MASS]
"""
    assert run_with(tmp_path, "import lib\nprint(ask(lib.unit_of_mass))", {"lib.py": package}).ok() == "kg\n"


SINGLETONS = """
import ctypes, decimal  # The context of `decimal` stands for an object in C.
_hidden = ctypes.c_int()
class Settings:
    @staticmethod
    def instance(): return Settings()
    def set_day(self, day): _hidden.value = day
    def compute(self): return _hidden.value
    day = property(compute, set_day)
class Options:
    size = 1
    @staticmethod
    def instance(): return _options
_options = Options()
def get_context(): return decimal.DefaultContext
def new_settings(): return Settings()
"""


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("lib.Settings.instance().day = 1", "lib.Settings.instance().day (program.py, line "),
        ("lib.Settings().day = 1", "lib.Settings().day (program.py, line "),
        ("lib.Settings.instance().set_day(1)", "lib.Settings.instance().set_day() (program.py, line "),
        ("one = lib.Settings.instance(); one.day = 1; one.day", "one.day (program.py, line "),
        ("def main(): one = lib.Settings.instance(); one.set_day(1)\nmain()", "one.set_day() (program.py, line "),
        ("context = lib.get_context(); context.prec = 7", "context.prec (program.py, line "),
        ("def initializer(): lib.Settings.instance().day = 1", None),
        ("own = lib.Settings(); own.day = 1", None),
        ("own = lib.new_settings(); own.day = 1; own.compute()", None),
        ("own = lib.new_settings(); own.day = 1; id(own)", None),
        ("own = lib.new_settings(); own.day = 1; id(own.compute)", None),
        ("def task(): return own.day\nown = lib.new_settings(); own.day = 1", None),
        ("lib.Options.instance().size = 2", None),
    ],
)
def test_what_is_set_on_a_packages_one_object_in_c_is_named(tmp_path, code, named):
    result = run_with(tmp_path, f"import lib\n{code}\ngive(int)", {"lib.py": SINGLETONS})
    result.ok()
    assert result.err.count("SpawnSafeWarning") == bool(named)
    assert not named or f"workers will not see what {named}" in result.err


def test_what_is_assigned_on_a_getters_one_object_arrives(tmp_path):
    program = "import lib\nlib.get_context().prec = 7\nprint(give(lambda: lib.get_context().prec))"
    result = run_with(tmp_path, program, {"lib.py": SINGLETONS})
    assert (result.ok(), result.err) == ("7\n", "")


def test_a_start_does_not_call_a_getter_whose_result_the_notebook_keeps(tmp_path):
    package = "class Job: ...\njobs = [Job() for _ in range(9)]\ndef get_job(): return jobs.pop()"
    program = "import lib\njob = lib.get_job()\njob.owner = 'me'\ngive(int)\nprint(len(lib.jobs))"
    assert run_with(tmp_path, program, {"lib.py": package}).ok() == "8\n"


def test_settings_that_only_resemble_a_cache_or_a_hash_arrive(tmp_path):
    package = """
class Store: ...
config = Store()
cache, config.expected_hash = {}, "abc"
def set_up():
    global cache
    cache, config.expected_hash = Store(), None
def look(): return type(cache).__name__, config.expected_hash
"""
    result = run_with(tmp_path, "import lib\nlib.set_up()\nprint(ask(lib.look))", {"lib.py": package})
    assert (result.ok(), result.err) == ("('Store', None)\n", "")


def test_what_the_worker_lacks_already_is_removed_without_a_warning(tmp_path):
    package = """
import multiprocessing, threading
context = threading.local()
if multiprocessing.parent_process() is None: context.mark = 1
def clear(): del context.mark
def look(): return vars(context)
"""
    result = run_with(tmp_path, "import lib\nlib.clear()\nprint(ask(lib.look))", {"lib.py": package})
    assert (result.ok(), result.err) == ("{}\n", "")


def test_the_table_of_reducers_is_no_state_of_a_package_that_holds_it(tmp_path):
    package = "import copyreg\ntables = [copyreg.dispatch_table]\ndef dumps(value): return tables"
    program = """
        import copyreg, lib
        lib.dumps(1)
        copyreg.dispatch_table[type(sys.flags)] = (n for n in [])
        give(int)
    """
    assert "lib.tables" not in run_with(tmp_path, program, {"lib.py": package}).err
