"""A script shows what its notebook showed, and goes on where that did."""

import pytest

from jupyter_spawnsafe.documents.document import Cell, Document
from jupyter_spawnsafe.export.script import export_document
from tests.export.scripts import export, printed


def cell(text, **fields):
    return {"text": text, **fields}


def script_of(*cells):
    fields = [cell(each) if isinstance(each, str) else each for each in cells]
    numbered = tuple(Cell(number, "code", **each) for number, each in enumerate(fields, 1))
    return export_document(Document("moved.ipynb", "notebook", numbered))


@pytest.fixture
def run(capsys):
    def call(*cells):
        exec(script_of(*cells).text, {"__name__": "__main__"})
        return tuple(capsys.readouterr())

    return call


@pytest.mark.parametrize(
    ("last", "shown"),
    [
        ("rows", "[3, 1]"),
        ("rows[0], rows[1]  # both", "(3, 1)"),
        ("(rows[0]), (rows[1])", "(3, 1)"),
        ("len(rows)", "2"),
        ("%time sorted(rows)", "[1, 3]"),
        (cell("rows.pop()", shown="1"), "1"),
        ("rows.pop()", ""),
        ("rows;", ""),
        ("rows\npass", ""),
        ("'A remark.'", ""),
        ("thing", ""),
        (cell("rows.pop()", shown="<Axes: >"), ""),
    ],
)
def test_a_last_value_goes_to_standard_error(run, last, shown):
    out, err = run("rows = [3, 1]\nthing = object()", last)
    assert (out.partition("Wall time")[0], err.strip()) == ("", shown)


@pytest.mark.parametrize("line", ["plt.plot([1])", "frame.plot.bar()", "print(1)", "model.fit()"])
def test_a_line_that_works_or_draws_stays_as_it_was_typed(line):
    assert "show_value" not in export("import matplotlib.pyplot as plt\nfrom mine import frame, model", line).text


@pytest.mark.parametrize(
    "above",
    [
        ["2 * 3"],
        ["1 + 1", "2 * 3", "x = 1"],
        ["1 + 1", "_ * 3"],
        [cell("max(6, 1)", shown="6", execution_count=1), cell("[].clear()", execution_count=2)],
    ],
)
def test_an_underscore_is_the_last_result(run, above):
    assert run(*above, "print(_)")[0] == "6\n"
    assert script_of(*above, "print(_)").warnings == ()


def test_an_underscore_whose_cell_is_not_known_is_left_for_you():
    [warning] = script_of("2 * 3", "input()", "print(_)").warnings
    assert warning.startswith("cell 3, line 1: `_` is the kernel's history")
    assert ":=" not in export("for _ in [1]: pass", "2 * 3", "print(_)").text


@pytest.mark.parametrize("failure", ["1 / 0", "raise SystemExit(1)", "import missing", "class A(missing): pass"])
def test_a_cell_that_fails_on_purpose_does_not_end_the_script(run, failure):
    failing = cell(f"import os\ndef f():\n    return 1\nx = f()\n{failure}\nx = 2", fails_on_purpose=True)
    out, err = run(failing, "print(x, f(), os.sep == os.sep)")
    assert out == "1 1 True\n" and "Traceback" in err


def test_any_other_error_does(run):
    with pytest.raises(ZeroDivisionError):
        run("1 / 0", "print('after')")


@pytest.mark.parametrize(
    ("later", "is_listed"),
    [
        ("%%writefile mine.py\nX = 2", True),
        ("!sed -i s/1/2/ mine.py", True),
        ("!git pull", True),
        ("!cat mine.py", False),
        ("%%writefile other.py\nX = 2", False),
    ],
)
def test_a_reload_that_matters_is_left_for_you(later, is_listed):
    header = export("%load_ext autoreload\n%autoreload 2", "import mine", later).text
    assert ("- cell 3, line 1: %autoreload would load `mine` anew" in header) == is_listed
    assert "%autoreload would" not in export("import mine", later).text


def test_a_star_import_does_not_break_the_helpers(tmp_path):
    (tmp_path / "algebra.py").write_text("re = stat = any = all = None")
    archive = "import zipfile\nwith zipfile.ZipFile('a.zip', 'w') as archive:\n    archive.writestr('a', 'unpacked')"
    script = export("from algebra import *", archive, "!unzip a.zip", "1 + 1", "print(open('a').read())")
    assert printed(script, tmp_path) == "unpacked"


@pytest.mark.parametrize(
    ("last", "is_listed"), [("", True), ("# plt.show()", True), ("plt.show()", False), ("fig.savefig('a')", False)]
)
def test_figures_that_only_a_kernel_shows_are_left_for_you(last, is_listed):
    header = export("import matplotlib.pyplot as plt\nfig = plt.figure()", "plt.plot([1])", last).text
    assert ("- cell 1, line 2: a script does not show figures" in header) == is_listed
