"""What `enable` does on a Python newer than we know."""

import pytest

from jupyter_spawnsafe.runtime import self_test
from tests.runtime.programs import printed

ON_A_NEWER_PYTHON = """
    import subprocess, jupyter_spawnsafe
    from jupyter_spawnsafe.runtime import self_test, switch
    self_test.NEWEST_KNOWN = (3, 0)
    trials = []
    sys.addaudithook(lambda event, arguments: event == "subprocess.Popen" and trials.append(arguments))
"""


def test_it_tries_the_reducers_once(tmp_path):
    program = """
    jupyter_spawnsafe.enable()
    jupyter_spawnsafe.enable()
    print(switch.is_enabled(), len(trials))
    """
    assert printed(tmp_path, ON_A_NEWER_PYTHON + program, enable=None) == ["True 1"]


@pytest.mark.parametrize(
    ("new_in_this_python", "shown"),
    [
        ("import logging; logging.Logger.level = property(lambda _: 0, lambda *_: None)", "a library's state fails"),
        ("import os; os._exit(3)", "exit status 3"),
    ],
)
def test_a_failure_is_named_and_nothing_changes(tmp_path, new_in_this_python, shown):
    program = f"""
    self_test._TRIAL = {new_in_this_python!r} + self_test._TRIAL
    print(failure(jupyter_spawnsafe.enable), switch.is_enabled())
    """
    (line,) = printed(tmp_path, ON_A_NEWER_PYTHON + program, enable=None)
    assert line.startswith("UnsupportedPythonError") and line.endswith("False")
    assert shown in line


def test_a_known_python_is_not_tried(monkeypatch):
    monkeypatch.setattr(self_test, "NEWEST_KNOWN", (3, 99))
    monkeypatch.setattr(self_test, "_run_trial", lambda: "it was tried")
    assert self_test.failure() == ""
