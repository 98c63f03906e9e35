import pytest

from tests.frontends.samples import FAULTY, places, rules
from tests.harness import write_notebook

LAMBDA, GUARD = "unpicklable-lambda", "unguarded-start"


@pytest.fixture
def check(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", FAULTY)

    def call(settings, *arguments):
        (tmp_path / "pyproject.toml").write_text(f"[tool.spawnsafe]\n{settings}\n")
        return cli("check", "--format", "json", *arguments)

    return call


@pytest.mark.parametrize(
    ("settings", "arguments", "left"),
    [
        ("", "", {LAMBDA, GUARD}),
        (f'ignore = ["{GUARD}"]', "", {LAMBDA}),
        ('select = ["unpicklable"]', "", {LAMBDA}),
        ('select = ["ALL"]\nignore = ["unpicklable-*"]', "", {GUARD}),
        (f'ignore = ["{GUARD}"]', f"--ignore {LAMBDA}", set()),
        (f'ignore = ["{GUARD}"]', f"--select {GUARD}", {GUARD}),
        ("", f"--select {GUARD},{LAMBDA} --ignore {GUARD}", {LAMBDA}),
        (f'per-file-ignores = {{ "a.*" = ["{GUARD}"], "b.*" = ["{LAMBDA}"] }}', "", {LAMBDA}),
        ('exclude = ["*.ipynb"]', "", set()),
        ('exclude = ["*.ipynb"]', "a.ipynb", {LAMBDA, GUARD}),
        ('exclude = ["*.ipynb"]', "a.ipynb --force-exclude", set()),
        ("", "--exclude a.ipynb", set()),
    ],
)
def test_which_rules_are_reported(check, settings, arguments, left):
    result = check(settings, *arguments.split())
    assert rules(result) == left


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        *[(pattern, True) for pattern in ("old", "old/", "work/old", "./work", "/work", "**/old", "work/**/b.ipynb")],
        *[(pattern, False) for pattern in ("ol", "./old", "old/b.ipynb", "*.py")],
    ],
)
def test_patterns(check, tmp_path, pattern, excluded):
    (tmp_path / "work/old").mkdir(parents=True)
    write_notebook(tmp_path / "work/old/b.ipynb", FAULTY)
    assert (("work/old/b.ipynb", 3, 1) not in places(check(f'exclude = ["{pattern}"]'))) == excluded


def test_each_file_takes_the_nearest_table(check, cli, tmp_path, monkeypatch):
    for folder, text in {"own": "[tool.spawnsafe]", "other": "[tool.ruff]"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "pyproject.toml").write_text(text)
        write_notebook(tmp_path / folder / "b.ipynb", FAULTY)
    assert places(check(f'ignore = ["{LAMBDA}"]')) == [("own/b.ipynb", 3, 1)]
    monkeypatch.chdir("other")
    assert places(cli("check", "--format", "json")) == []
    assert places(cli("check", "--format", "json", "--config", "../own/pyproject.toml")) == [("b.ipynb", 3, 1)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_settings_as_windows_saves_them(cli, tmp_path, encoding):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    text = f'# réglages\r\n[tool.spawnsafe]\r\nformat = "json"\r\nignore = ["{GUARD}"]'
    (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
    assert rules(cli("check")) == {LAMBDA}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[tool.spawnsafe]".encode("utf-16"), "not UTF-8, which TOML must be (byte 0xff in line 1)"),
        ("[tool.spawnsafe]\n# réglages".encode("cp1252"), "not UTF-8, which TOML must be (byte 0xe9 in line 2)"),
        (b"[[", "not valid TOML"),
    ],
)
def test_a_file_that_pip_refuses_is_named_with_the_cause(cli, tmp_path, content, cause):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    (tmp_path / "pyproject.toml").write_bytes(content)
    result = cli("check")
    [line] = result.err.splitlines()
    assert result.status == 2 and f"pyproject.toml: {cause}" in line


def test_a_broken_file_in_a_subfolder_keeps_only_that_folder_from_being_checked(check, tmp_path):
    (tmp_path / "template").mkdir()
    (tmp_path / "template/pyproject.toml").write_text("name = {{ name }}")
    for name in ("b.ipynb", "c.ipynb"):
        write_notebook(tmp_path / "template" / name, FAULTY)
    for result in (check(""), check("", "a.ipynb", "template/b.ipynb")):
        [line] = result.err.splitlines()
        assert (result.status, places(result)) == (2, [("a.ipynb", 3, 1)]) and "not valid TOML" in line


def test_a_broken_file_in_an_excluded_folder_is_not_read(check, tmp_path):
    (tmp_path / "template").mkdir()
    (tmp_path / "template/pyproject.toml").write_text("{% if name %}")
    write_notebook(tmp_path / "template/b.ipynb", FAULTY)
    assert places(check('exclude = ["template"]')) == [("a.ipynb", 3, 1)]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("[tool.spawnsafe]\nignor = []", "unknown setting `ignor`; did you mean `ignore`?"),
        ("[tool.spawnsafe]\nper_file_ignores = {}", "`per-file-ignores`"),
        ('[tool.spawnsafe]\nselect = ["unpickable-lambda"]', f"`{LAMBDA}`"),
        (f'[tool.spawnsafe]\nignore = "{GUARD}"', "`ignore`: must be a list"),
        ('[tool.spawnsafe]\nstrategy = "hosit"', "`hoist`"),
        ("[tool.spawnsafe]\nformat = 3", "text, json, github"),
        ("[tool.spawnsafe]\nignore = [", "not valid TOML"),
        ("[tool.spawnsafe]\nignore =\xa0[]", "(at line 2, column 9): 'ignore =\\xa0[]'"),
        ("[tool.spawn-safe]", "did you mean [tool.spawnsafe]?"),
        ("[tool.jupyter_spawnsafe]", "did you mean [tool.spawnsafe]?"),
        ("[spawnsafe]", "did you mean [tool.spawnsafe]?"),
    ],
)
def test_a_wrong_setting_is_named(cli, tmp_path, text, advice):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    (tmp_path / "pyproject.toml").write_text(text, "utf-8")
    result = cli("check")
    [line] = result.err.splitlines()
    assert result.status == 2 and "pyproject.toml" in line and advice in line


@pytest.mark.parametrize(
    ("ending", "left"),
    [
        (f"  # spawnsafe: ignore[{LAMBDA}]", {GUARD}),
        (f"  # spawnsafe:ignore[ {LAMBDA}, {GUARD} ] it only runs on Linux", set()),
        (f"  # noqa: E731  # spawnsafe: ignore[{GUARD}]", {LAMBDA}),
        ("  # spawnsafe: ignore", set()),
        ("  # spawnsafe: ignore[]", {LAMBDA, GUARD}),
        ("  # spawnsafe: ignored", {LAMBDA, GUARD}),
        ("; '# spawnsafe: ignore'", {LAMBDA, GUARD}),
        ("\n# spawnsafe: ignore", {LAMBDA, GUARD}),
        ("  # spawnsafe: ignore[unpickleable-lambda]", {LAMBDA, GUARD, "misspelt-ignore"}),
    ],
)
@pytest.mark.parametrize("name", ["a.ipynb", "a.py"])
def test_ignore_comments(cli, tmp_path, name, ending, left):
    cells = [f"{FAULTY[1]}  # it's here", f"x = 1\nProcess(target=lambda: 1).start(){ending}"]
    if name == "a.py":
        (tmp_path / name).write_text("".join(f"# %%\n{cell}\n" for cell in cells))
    else:
        write_notebook(tmp_path / name, cells)
    result = cli("check", "--format", "json")
    assert rules(result) == left
    assert (f"did you mean `{LAMBDA}`" in result.out) == ("misspelt-ignore" in left)


def test_each_misspelt_name_on_a_line_is_reported(cli, tmp_path):
    (tmp_path / "a.py").write_text("x = 1  # spawnsafe: ignore[lambada, ungarded-start]\n")
    assert "Found 2 warnings" in cli("check").out


def test_an_ignore_comment_in_a_module_beside_the_notebook(cli, tmp_path):
    (tmp_path / "jobs.py").write_text(f"def job():\n    return lambda: 1  # spawnsafe: ignore[{LAMBDA}]\n")
    write_notebook(tmp_path / "a.ipynb", [FAULTY[1], "import jobs\nProcess(target=jobs.job()).start()"])
    assert rules(cli("check", "--format", "json", "a.ipynb")) == {GUARD}
