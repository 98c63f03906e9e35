"""Spare interpreters."""

from tests.runtime.programs import printed

READY = """
        import psutil, time
        from jupyter_spawnsafe.runtime.launch.preload import spares
        def spare_pids(count=2):
            while spares.count() < count: time.sleep(0.05)
            return {child.pid for child in psutil.Process().children(recursive=True)}
"""


def test_a_spare_takes_the_state_of_the_moment_when_it_is_put_to_work(tmp_path):
    program = """
        waiting = spare_pids()
        mp.set_start_method("spawn")
        import textwrap
        os.mkdir("inner"); os.chdir("inner")
        os.environ["STAGE"], textwrap.MARK, table, count = "late", "late", ["late"], mp.Value("i", 0)
        def look(_):
            with count: count.value += 1
            return os.getpid() in waiting, os.path.basename(os.getcwd()), os.environ["STAGE"], textwrap.MARK, table
        with mp.Pool(2) as pool:
            print(*{str(seen) for seen in pool.map(look, range(8), 1)}, count.value)
        spare_pids()
        process = mp.Process(target=sys.exit, args=(3,))
        process.start(); process.join()
        print(process.exitcode)
    """
    assert printed(tmp_path, READY + program, enable="preload=True") == [
        "(True, 'inner', 'late', 'late', ['late']) 8",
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
