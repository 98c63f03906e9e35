"""Fixtures that give a test a real kernel with the extension loaded."""

import contextlib
import json
from textwrap import dedent

import pytest

from tests import harness


class Session:
    """A real kernel. Cells may be indented, and count from 1."""

    def __init__(self, kernel, folder):
        self.kernel, self.folder = kernel, folder
        # Outside the history, so that the first cell of a test is cell 1.
        kernel.collect(kernel.client.execute("%load_ext jupyter_spawnsafe", store_history=False))

    def run(self, *cells):
        return [self.kernel.run(dedent(cell).strip("\n")) for cell in cells][-1]

    def fail(self, cell):
        output = self.kernel.attempt(dedent(cell).strip("\n"))
        assert output.error
        return output

    def findings(self, arguments="", rules=""):
        report = json.loads(self.run(f"%spawncheck {arguments} --format json").printed)
        return [finding for finding in report["findings"] if finding["rule"].startswith(rules)]

    def culprits(self, arguments=""):
        return [(finding["cell"], finding["line"]) for finding in self.findings(arguments, "unpicklable-")]


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(method):
            if method not in harness.METHODS:
                pytest.skip(f"this platform has no {method}")
            return Session(stack.enter_context(harness.kernel(tmp_path, method)), tmp_path)

        yield start


@pytest.fixture
def forking(start):
    return start("fork")


@pytest.fixture
def spawning(start):
    return start("spawn")
