"""Turning the reducers on and off."""

import pytest

from tests.runtime.programs import printed

HOOKED = """
    import concurrent.futures.process, importlib, pickle, jupyter_spawnsafe
    from jupyter_spawnsafe.runtime import switch
    for name in ("pool", "queues", "spawn", "context", "reduction"):
        importlib.import_module("multiprocessing." + name)

    def everything():
        packages = ("multiprocessing", "concurrent", "pickle")
        modules = [module for name, module in sys.modules.items() if name.startswith(packages)]
        owners = modules + [value for module in modules for value in vars(module).values() if isinstance(value, type)]
        found = {(id(owner), name): value for owner in owners for name, value in vars(owner).items()}
        return found | dict(enumerate(sys.meta_path))

    def changed(before):
        after = everything()
        return sorted(str(key) for key in before.keys() | after.keys() if before.get(key) is not after.get(key))
"""


def test_off_puts_back_exactly_what_was_there(tmp_path):
    program = """
    before = everything()
    for _ in range(2):
        jupyter_spawnsafe.enable(saves=True)
        jupyter_spawnsafe.enable()
        print(switch.is_enabled(), len(changed(before)) > 5)
        jupyter_spawnsafe.disable()
        jupyter_spawnsafe.disable()
        print(switch.is_enabled(), changed(before))
    print(mp.get_start_method(allow_none=True))
    """
    assert printed(tmp_path, HOOKED + program, enable=None) == ["True True", "False []"] * 2 + ["None"]


@pytest.mark.parametrize(
    "name", ["multiprocessing.pool.Pool._handle_results", "multiprocessing.reduction.ForkingPickler._extra_reducers"]
)
def test_a_moved_private_name_is_reported_and_nothing_changes(tmp_path, name):
    program = f"""
    import multiprocessing
    del {name}
    before = everything()
    print(failure(jupyter_spawnsafe.enable), changed(before), switch.is_enabled())
    """
    (line,) = printed(tmp_path, HOOKED + program, enable=None)
    assert line.startswith("UnsupportedPythonError")
    assert name in line
    assert line.endswith("[] False")


def test_status_says_what_is_on_and_what_was_sent(tmp_path):
    program = """
        from jupyter_spawnsafe.runtime import switch
        class Model:
            def __getstate__(self): return {"size": 1}
        model, table, token, unused = Model(), "hunter2" * 10000, "hunter2", 1
        model.cache = {}
        def task(): return model is None or table is None or token is None
        with mp.Pool(2) as pool: pass
        print(switch.status())
        print(failure(lambda: jupyter_spawnsafe.enable(exclude=["a-b"])), switch.is_enabled())
        jupyter_spawnsafe.disable()
        print(switch.status())
    """
    text = "\n".join(printed(tmp_path, program, enable="exclude=['token']"))
    for part in ("on with --exclude token", "spawn", "and 1 more", "table (70 kB)", "'token' was not", "Model.cache"):
        assert part in text
    assert "unused" not in text
    assert "hunter2" not in text
    assert text.endswith("not 'a-b' True\nThe reducers are off.")


def test_neither_the_parent_nor_a_worker_imports_what_it_does_not_need(tmp_path):
    program = """
        def heavy(): return sorted({"torch", "numpy", "IPython", "cloudpickle", "logging"} & set(sys.modules))
        print(ask(heavy), [name for name in heavy() if name not in ("logging", "cloudpickle")])
    """
    assert printed(tmp_path, program) == ["[] []"]


def test_thread_pools_are_left_alone(tmp_path):
    program = """
        from multiprocessing.pool import ThreadPool
        seen = []
        with ThreadPool(2, seen.append, (0,)) as pool:
            print(pool.map(next, [(n for n in [1])]))
    """
    assert printed(tmp_path, program) == ["[1]"]
