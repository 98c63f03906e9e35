import sys

import pytest

from jupyter_spawnsafe.frontends.cli import main
from tests import harness


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """The command line in this process, in `tmp_path`. Not for `run` and `verify`, which take the process over."""
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def call(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        sys.stdout.flush()
        return harness.Result(status, *capfd.readouterr())

    return call
