"""What the reducers cannot read they say, and what may be a secret they do not."""

import sys
import warnings

import pytest

from jupyter_spawnsafe.runtime.channels import messages
from jupyter_spawnsafe.runtime.errors import LargeGlobalWarning, SpawnSafeWarning, UnsupportedPythonError, warn
from jupyter_spawnsafe.runtime.process import cpython_layout
from tests.runtime.programs import printed, run

TRICKS = {name: value for name, value in vars(cpython_layout).items() if isinstance(value, cpython_layout.Trick)}


def test_an_error_hides_a_long_key(tmp_path):
    program = """
        class Dotted(dict):
            def __init__(self, items): super().__init__(items); self.__dict__ = self
        secret = "sk_live_0123456789abcdefghijklmnop"
        clients = {"short": 1, secret: {"rows": (n for n in [])}}
        def use(clients): pass
        print(failure(give, use, clients))
        print(failure(ask, use, clients))
        print(failure(ask, lambda: next(clients[secret]["rows"])))
        print(failure(give, use, Dotted(clients)))
    """
    errors = printed(tmp_path, program)
    assert len(errors) == 4
    for error in errors:
        assert ".values())[1]['rows'] (of type generator)" in error
        assert "sk_live" not in error


def test_an_assignment_that_cannot_be_read_back_draws_a_warning(tmp_path):
    program = """
        write("site-packages/knobs.py", '''
        class Knobs:
            blind = property(None, lambda self, value: None)
            broken = property(lambda self: 1 / 0, lambda self, value: None)
        knobs = Knobs()
        ''')
        sys.path.append(os.path.abspath("site-packages"))
        import knobs
        knobs.knobs.blind = knobs.knobs.broken = 1
        def never_called(): knobs.knobs.unset = knobs.absent.unset = 1
        give(int)
    """
    result = run(tmp_path, program)
    result.ok()
    for name in ("blind", "broken"):
        assert f"workers will not see what the notebook assigns to knobs.knobs.{name}" in result.err
    assert "unset" not in result.err


def test_status_lists_module_data_that_is_left_to_the_workers_import(tmp_path):
    program = """
        from jupyter_spawnsafe.runtime import switch
        write("site-packages/helper.py", "pending = [(n for n in [])]")
        sys.path.append(os.path.abspath("site-packages"))
        import helper
        len(helper.pending)
        give(int)
        print(switch.status())
    """
    assert "  left as a worker's own import makes it: helper.pending" in printed(tmp_path, program)


@pytest.mark.parametrize("name", TRICKS)
def test_each_trick_passes_its_self_test_on_this_python(name):
    if name == "lazy_import_parts" and sys.version_info < (3, 15):
        pytest.skip("lazy imports came with Python 3.15")
    assert TRICKS[name].works()


@pytest.mark.parametrize("self_test", [lambda: False, lambda: [][0]], ids=["wrong", "raises"])
def test_a_trick_whose_self_test_fails_warns_once_and_gives_no_answer(self_test):
    trick = cpython_layout.Trick("guess", lambda: "a wrong answer", self_test)
    with pytest.warns(SpawnSafeWarning, match="cannot guess on Python"):
        assert not trick.works()
    with warnings.catch_warnings(), pytest.raises(UnsupportedPythonError, match="cannot guess"):
        warnings.simplefilter("error")
        trick()


def test_a_changed_layout_is_said_in_the_parent_and_in_the_worker(tmp_path):
    program = """
        import functools, gc
        from unittest import mock
        @functools.lru_cache
        def double(n): return 2 * n
        with mock.patch.object(gc, "get_referents", lambda *objects: []):
            print(failure(ask, lambda: double(1)))
    """
    result = run(tmp_path, program)
    assert "UnsentError: double" in result.ok()
    assert "cannot copy an lru_cache" in result.out
    assert "SpawnSafeWarning: the reducers cannot copy an lru_cache" in result.err


@pytest.mark.parametrize("by_name", [None, {"module": "jupyter_spawnsafe"}, {"message": "lost"}])
def test_only_a_filter_that_names_it_hides_a_difference(by_name):
    with warnings.catch_warnings(record=True) as shown:
        warnings.resetwarnings()
        if by_name:
            warnings.filterwarnings("ignore", **by_name)
        warnings.filterwarnings("ignore")
        for _ in range(2):
            warn(f"lost with {by_name}")
        warn("only slow", LargeGlobalWarning)
    assert [str(each.message) for each in shown] == ([] if by_name else ["lost with None"])


def test_a_global_that_each_task_carries_is_warned_of_once(monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "carried_rows", bytes(11_000_000), raising=False)
    task = eval("lambda: carried_rows", vars(sys.modules["__main__"]))
    with pytest.warns(LargeGlobalWarning, match="carried_rows") as shown:
        messages.dumps(task)
        messages.dumps((task, bytes(1_000_000)))
    assert len(shown) == 1
