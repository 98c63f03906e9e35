"""Does what a page of the manual tells its reader to do, and compares what happens with what the page shows."""

import re
import shlex
import sys

import pytest

from tests import harness
from tests.manual import pages

PROGRAMS = {"python": [sys.executable], "jupyter": [sys.executable, "-m", "jupyter"]}


class Reader:
    """Follows one page from top to bottom."""

    def __init__(self, folder, stack):
        self.folder = folder
        self.stack = stack
        self.kernel = None
        self.last_output = None

    def follow(self, block):
        match block.directive, block.language:
            case "skip", _:
                assert block.argument, "say why it is not run"
            case "file", _:
                self.write(self.folder / block.argument, block.text)
            case "shows", _:
                self.expect(block.text, (self.folder / block.argument).read_text("utf-8"))
            case "output", _:
                self.expect(block.text, self.last_output.shown)
            case "raises", _:
                self.last_output = self.session().attempt(block.text)
                assert self.last_output.error, "it does not raise"
            case "kernel", _:
                self.last_output = self.session(block.argument).run(block.text)
            case "", "python":
                self.last_output = self.session().run(block.text)
            case "", "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M):
                    self.type(command, shown)
            case directive, _:
                assert not directive, f"unknown directive {directive}"

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        is_notebook = path.suffix == ".ipynb"
        if is_notebook and not text.startswith("# %%"):
            text = f"# %%\n{text}"
        path.write_text(text, "utf-8")
        if is_notebook:
            harness.write_notebook(path, harness.Case.read(path).cells)

    def session(self, method=None):
        if method and method not in harness.METHODS:
            pytest.skip(f"needs {method}")
        if method or self.kernel is None:
            self.stack.close()
            self.kernel = self.stack.enter_context(harness.kernel(self.folder, method or "spawn"))
        return self.kernel

    def type(self, command, shown):
        program, *words = shlex.split(command, comments=True)
        stdin = b""
        if words[-2:-1] == ["<"]:
            stdin = (self.folder / words[-1]).read_bytes()
            words = words[:-2]
        further_methods = []
        if "verify" in words:
            if sys.platform != "linux":
                pytest.skip("the manual shows `verify` as it runs on Linux")
            further_methods = ["fork"]
        # A console shows both streams in the order in which they were written.
        env = harness.machine("spawn", also=further_methods) | {"PYTHONUNBUFFERED": "1"}
        launcher = PROGRAMS.get(program, [program])
        result = harness.run([*launcher, *words], self.folder, env, stdin=stdin, merge=True)
        if shown.strip():
            self.expect(shown, result.out)
        else:
            result.ok()

    def expect(self, shown, actual):
        if not pages.matches(shown, actual):
            raise AssertionError(f"the manual shows\n{shown}\nbut it is\n{actual}")
