"""The manual's examples run and show what it says, and its links lead somewhere."""

import contextlib
import re
import shlex
import shutil
import sys
from urllib.parse import unquote

import pytest

from tests import harness, manual

PROGRAMS = {"python": [sys.executable], "jupyter": [sys.executable, "-m", "jupyter"]}


class Reader:
    """Follows one page from top to bottom."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.kernel = self.last_output = None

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
        if path.suffix == ".ipynb":
            path.write_text(text if text.startswith("# %%") else f"# %%\n{text}", "utf-8")
            harness.write_notebook(path, harness.Case.read(path).cells)
        else:
            path.write_text(text, "utf-8")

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
            words, stdin = words[:-2], (self.folder / words[-1]).read_bytes()
        if "verify" in words and sys.platform != "linux":
            pytest.skip("the manual shows `verify` as it runs on Linux")
        # A console shows both streams in the order in which they were written.
        env = harness.machine("spawn", also=["fork"] * ("verify" in words)) | {"PYTHONUNBUFFERED": "1"}
        result = harness.run([*PROGRAMS.get(program, [program]), *words], self.folder, env, stdin=stdin, merge=True)
        if shown.strip():
            self.expect(shown, result.out)
        else:
            result.ok()

    def expect(self, shown, actual):
        if not manual.matches(shown, actual):
            raise AssertionError(f"the manual shows\n{shown}\nbut it is\n{actual}")


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    shutil.copytree(harness.ROOT / "notebooks", tmp_path / "notebooks")
    with contextlib.ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for block in manual.blocks(page):
            try:
                reader.follow(block)
            except AssertionError as error:
                raise pytest.fail.Exception(f"{page.name}, line {block.line}: {error}", pytrace=False) from None


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    for link in manual.links(page):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in manual.anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme, *pages = manual.PAGES
    linked = {link.partition("#")[0] for link in manual.links(readme)}
    assert {f"docs/{page.name}" for page in pages} - linked == set()


def test_a_wrong_example_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('<!-- file: a.py -->\n```python\nprint("a b c")\n```\n\n```console\n$ python a.py\na ... d\n```\n')
    write, command = manual.blocks(page)
    reader = Reader(tmp_path, None)
    reader.follow(write)
    with pytest.raises(AssertionError, match="but it is\na b c"):
        reader.follow(command)
