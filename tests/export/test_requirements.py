"""What a notebook's `pip install` lines and PEP 723 blocks put into a script's header."""

import shlex

import pytest

from tests.export.scripts import export


def dependencies(cell):
    lines = export(cell).text.split("\n# ///\n")[0].split("\n")
    return [line.removeprefix('#     "').removesuffix('",') for line in lines if line.startswith("#     ")]


@pytest.mark.parametrize(
    "requirement",
    [
        "a; python_version >= '3.10' and sys_platform == 'linux'",
        "a===1.0.custom",
        "a==1!2.0",
        "a==2.0.1+CU118",
        "a (>=1.0)",
        "a[x] @ https://h/a.whl",
    ],
)
def test_every_valid_form_is_a_dependency(requirement):
    assert dependencies(f"%%bash\npip install {shlex.quote(requirement)}") == [requirement]


@pytest.mark.parametrize(
    "argument",
    [
        "a~=1",
        "a=1.0",
        "a===$VERSION",
        "a-1.0.tar.gz",
        "a @ file:///home/me/a",
        "a @ https://h/$TOKEN/a.zip",
        "https://[h/a.zip",
        "git+https://h/o/timm@main#subdirectory=tools",
    ],
)
def test_what_names_no_distribution_for_others_is_only_mentioned(argument):
    cell = f"%%bash\npip install {shlex.quote(argument)}"
    assert dependencies(cell) == []
    assert f"# The notebook also gave pip: {argument}\n" in export(cell).text


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ('dependencies = [\n  "a",  # not "b" [yet]\n]', ["a"]),
        ("\"dependencies\" = ['''a''', \"\\u0062\"]", ["a", "b"]),
        ('requires-python = ">=3.10"\n\n[tool.other]\ndependencies = ["a"]', []),
    ],
)
def test_a_metadata_block_is_read_as_toml(toml, expected):
    comments = "".join(f"# {line}".rstrip() + "\n" for line in toml.split("\n"))
    assert dependencies(f"# /// script\n{comments}# ///") == expected


@pytest.mark.parametrize("toml", ["dependencies = [a]", 'dependencies = "a"'])
def test_a_block_that_cannot_be_read_is_left_to_a_person(toml):
    [warning] = export(f"x = 1\n# /// script\n# {toml}\n# ///").warnings
    assert warning.startswith("cell 1, line 2: add this block's dependencies to the header")
