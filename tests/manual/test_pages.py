"""The manual's examples run and show what it says, and its links lead somewhere."""

import contextlib
import shutil
from urllib.parse import unquote

import pytest

from tests import harness
from tests.manual import pages
from tests.manual.reader import Reader


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    shutil.copytree(harness.ROOT / "notebooks", tmp_path / "notebooks")
    with contextlib.ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for block in pages.blocks(page):
            try:
                reader.follow(block)
            except AssertionError as error:
                raise pytest.fail.Exception(f"{page.name}, line {block.line}: {error}", pytrace=False) from None


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    for link in pages.links(page):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / (name or page.name)
        names_a_heading = anchor and target.suffix == ".md"
        if not target.exists() or (names_a_heading and anchor not in pages.anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme, *others = pages.PAGES
    linked = {link.partition("#")[0] for link in pages.links(readme)}
    assert {f"docs/{page.name}" for page in others} - linked == set()


def test_a_wrong_example_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('<!-- file: a.py -->\n```python\nprint("a b c")\n```\n\n```console\n$ python a.py\na ... d\n```\n')
    write, command = pages.blocks(page)
    reader = Reader(tmp_path, None)
    reader.follow(write)
    with pytest.raises(AssertionError, match="but it is\na b c"):
        reader.follow(command)
