"""A pytest plugin that gives the tests a Mac's habits. Those inside Python are in tests/site/sitecustomize.py."""

import os
import resource
import tempfile
from pathlib import Path

DESCRIPTORS = 256

# On import, because tests.harness reads it on import.
os.environ["SPAWNSAFE_TEST_MAC"] = "1"


def pytest_configure(config):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, hard))
    if not hasattr(config, "workerinput"):
        put_temporary_folder_behind_a_link(config)


def put_temporary_folder_behind_a_link(config):
    """On a Mac it is below /var, which is a link to /private/var."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    real = Path(folder.name, "private")
    real.mkdir()
    link = Path(folder.name, "var")
    link.symlink_to(real)
    os.environ["TMPDIR"] = tempfile.tempdir = str(link)
