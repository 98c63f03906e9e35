"""Options of the test run. docs/testing.md lists the commands."""

import compileall
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.harness", "tests.modes")

TESTS = Path(__file__).resolve().parent


def pytest_addoption(parser):
    parser.addoption("--every-variant", action="store_true", help="run each case in every mode, method and strategy")
    parser.addoption("--require-needs", action="store_true", help="run a case even if what it `needs` is missing")


def pytest_configure(config):
    # A shell starts background jobs with Ctrl-C ignored, and the tests that press it would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "torch: needs torch")
    config.addinivalue_line("markers", "posix: needs a POSIX shell")
    config.addinivalue_line("markers", "libraries: a case that needs more than the default environment has")
    config.addinivalue_line("markers", "core: one of the few cases that also run under the costlier variants")


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, each of the thousands of processes that follow would compile the package."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(TESTS.parent / "jupyter_spawnsafe", quiet=2)


def pytest_ignore_collect(collection_path, config):
    """A suite with an environment of its own runs only when it is named."""
    if collection_path.parent != TESTS or not (collection_path / "requirements.txt").exists():
        return None
    named = [(config.invocation_params.dir / argument.split("::")[0]).resolve() for argument in config.args]
    if any(path.is_relative_to(collection_path) for path in named):
        return None
    return True
