"""Spare interpreters."""

import sys

import pytest

from jupyter_spawnsafe.runtime.launch import free_memory
from tests.runtime.programs import printed

READY = """
        import psutil, time
        from jupyter_spawnsafe.runtime.launch.preload import spares
        def spare_pids(count=2):
            while spares.count() < count: time.sleep(0.05)
            return {child.pid for child in psutil.Process().children(recursive=True)}
        from jupyter_spawnsafe.runtime import switch
        from jupyter_spawnsafe.runtime.launch import preload
        vars(preload).update(_DELAY=0.01)
        def settle():
            for timer in list(spares._timers.values()): timer.join()
        def install(name, text):
            write(f"site-packages/{name}.py", text)
            __import__("importlib").invalidate_caches()
        sys.path.append(os.path.abspath("site-packages"))
        sys.dont_write_bytecode, os.environ["PYTHONDONTWRITEBYTECODE"] = True, "1"
        def until_imported(waiting, name):
            while not any(os.path.exists(f"{name}.{pid}") for pid in waiting): time.sleep(0.02)
        TELLS = "import os; open(f'{__name__}.{os.getpid()}', 'w').close()\\n"
        def idle_pids():
            settle()
            return {spare.popen.pid for reserve in spares._reserves.values() for spare in reserve.idle}
"""


def test_a_spare_takes_the_state_of_the_moment_when_it_is_put_to_work(tmp_path):
    program = """
        waiting = spare_pids()
        mp.set_start_method("spawn")
        import textwrap
        textwrap.MARK, table, count = "late", ["late"], mp.Value("i", 0)
        def look(_):
            with count: count.value += 1
            return os.getpid() in waiting, textwrap.MARK, table
        with mp.Pool(2) as pool:
            print(*{str(seen) for seen in pool.map(look, range(8), 1)}, count.value)
        spare_pids()
        process = mp.Process(target=sys.exit, args=(3,))
        process.start(); process.join()
        print(process.exitcode)
    """
    assert printed(tmp_path, READY + program, enable="preload=True") == [
        "(True, 'late', ['late']) 8",
        "3",
    ]


def test_spares_import_what_the_last_workers_needed(tmp_path):
    program = """
        import colorsys
        def convert(): return colorsys.rgb_to_hls(0, 0, 0)
        def look(): return "color" + "sys" in sys.modules
        ask(convert)
        for _ in range(60):
            time.sleep(1)
            if found := ask(look): break
        print(found)
    """
    assert printed(tmp_path, READY + program, enable="preload=True") == ["True"]


def test_dead_spares_are_passed_over_and_off_ends_the_rest(tmp_path):
    program = """
        ask(abs, 1)
        spare_pids()
        idle = [child for child in psutil.Process().children() if "--multiprocessing-fork" in child.cmdline()]
        for child in idle: child.kill()
        print(ask(abs, -1))
        spare_pids()
        jupyter_spawnsafe.disable()
        print([child for child in psutil.Process().children() if "--multiprocessing-fork" in child.cmdline()])
    """
    assert printed(tmp_path, READY + program, enable="preload=True") == ["1", "[]"]


def test_spares_start_once_workers_are_restarted_and_import_only_what_those_did(tmp_path):
    program = """
        install("used", TELLS), install("unused", TELLS)
        import used, unused
        def never_called(): return unused
        def task(): return used.__name__, os.getpid()
        ask(task)
        print(len(idle_pids()), switch.status().splitlines()[2])
        ask(task)
        waiting = idle_pids()
        print(switch.status().splitlines()[2])
        until_imported(waiting, "used")
        print("another kind:", give(os.getpid) in waiting)
        _, pid = ask(task)
        print(pid in waiting, os.path.exists(f"unused.{pid}"))
        jupyter_spawnsafe.enable(preload=False)
        ask(task), ask(task)
        print(len(idle_pids()), switch.status().splitlines()[0])
    """
    assert printed(tmp_path, READY + program) == [
        "0 Spare interpreters: 0 (they start once workers are restarted)",
        "Spare interpreters: 1 (since workers keep being restarted; --no-preload stops them)",
        "another kind: False",
        "True False",
        "0 The reducers are on with --no-preload.",
    ]


def test_a_spare_is_not_used_after_an_upgrade_or_a_change_of_environment(tmp_path):
    program = """
        import importlib
        text = "def version(): return %d\\nimport os; MODE = os.environ.get('MODE'), os.path.basename(os.getcwd())\\n"
        install("library", text % 1 + TELLS)
        import library
        def look(): return library.version(), os.getpid()
        def after(change):
            ask(look)
            waiting = idle_pids()
            until_imported(waiting, "library")
            change()
            version, pid = ask(look)
            print(version, pid in waiting)
        ask(look)
        after(lambda: None)
        after(lambda: (install("library", text % 22 + TELLS), importlib.reload(library)))
        after(lambda: os.environ.update(MODE="late"))
        after(lambda: (os.mkdir("inner"), os.chdir("inner")))
    """
    assert printed(tmp_path, READY + program) == ["1 True", "22 False", "22 False", "22 False"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limits")
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_have_the_limits_of_the_moment(tmp_path, method):
    program = """
        import resource
        def look(): return resource.getrlimit(resource.RLIMIT_NOFILE)[0], os.nice(0)
        ask(look), ask(look)
        assert idle_pids()
        resource.setrlimit(resource.RLIMIT_NOFILE, (199, 199))
        os.nice(1)
        print(ask(look) == look())
    """
    assert printed(tmp_path, READY + program, method) == ["True"]


def test_a_spare_never_runs_a_module_of_the_user_s_that_a_package_imports(tmp_path):
    program = """
        write("settings.py", "open('runs', 'a').write('x'); SIZE = 3")
        install("library", TELLS + "try: from settings import SIZE\\nexcept ImportError: SIZE = 0")
        import library
        def look(): return library.SIZE, os.getpid()
        ask(look), ask(look)
        waiting = idle_pids()
        until_imported(waiting, "library")
        size, pid = ask(look)
        print(size, pid in waiting, open("runs").read())
    """
    assert printed(tmp_path, READY + program) == ["3 True x"]


def test_unasked_spares_need_free_memory_and_leave_when_idle(tmp_path):
    program = """
        for_spares = preload.free_memory.for_spares
        vars(preload.free_memory).update(for_spares=lambda: 10_000_000)
        ask(abs, 1), ask(abs, 1)
        print(len(idle_pids()), switch.status().splitlines()[2])
        vars(preload.free_memory).update(for_spares=for_spares)
        vars(preload).update(_PATIENCE=0.01)
        ask(abs, 1)
        print(len(idle_pids()))
        while spares.count(): time.sleep(0.02)
        print([ask(abs, -number) for number in range(4)])
    """
    assert printed(tmp_path, READY + program) == [
        "0 Spare interpreters: 0 (too little memory is known to be free)",
        "1",
        "[0, 1, 2, 3]",
    ]


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "use", "droppable"),
    [
        ("0::/jobs/mine", "jobs", "memory.max", "memory.current", "inactive_file"),
        (
            "2:cpu:/\n1:memory:/outside",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_a_container_s_limit_counts(tmp_path, membership, folder, limit, use, droppable):
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / folder).mkdir()
    for name, text in {limit: "1000\n", use: "900\n", "memory.stat": f"anon 1\n{droppable} 50\n"}.items():
        (tmp_path / folder / name).write_text(text)
    assert free_memory._left_in_groups(str(tmp_path / "cgroup"), str(tmp_path)) == [150]
