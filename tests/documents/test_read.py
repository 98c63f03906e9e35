"""Files as people have them."""

import ast
import json
import sys

import nbformat
import pytest

from jupyter_spawnsafe.documents.document import SourceError
from jupyter_spawnsafe.documents.read import read_bytes, read_module, read_notebook, read_path, repair_notebook
from jupyter_spawnsafe.translate.translator import translate
from tests import harness
from tests.translate.support import translated

CELLS = [harness.Markdown("# Größe"), "é = 1\nif é:\n\tprint('→')", ""]
EXPECTED = [(1, "markdown", CELLS[0]), (2, "code", CELLS[1]), (3, "code", "")]
CLEAN = json.dumps(harness.notebook(CELLS), indent=1, ensure_ascii=False)
FORMAT_3 = {
    "nbformat": 3,
    "metadata": {"name": ""},
    "worksheets": [
        {"cells": [{"cell_type": "heading", "level": 1, "source": ["Größe"]}]},
        {"cells": [{"cell_type": "code", "input": CELLS[1].splitlines(True)}, {"cell_type": "code", "input": []}]},
    ],
}


def changed(cell=None, **top):
    notebook = harness.notebook(CELLS) | top
    notebook["cells"] = [cell(entry) if cell else entry for entry in notebook["cells"]]
    return json.dumps(notebook).encode()


WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
SAME = {
    **{
        f"{encoding}-with-{marks}-marks": ("\ufeff" * marks + CLEAN).encode(encoding)
        for encoding in ("utf-8", *WIDE_ENCODINGS)
        for marks in (0, 1, 2)
    },
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "crlf-in-cells": changed(lambda cell: cell | {"source": cell["source"].replace("\n", "\r\n")}),
    "real-tab": CLEAN.replace("\\t", "\t").encode(),
    "format-3": json.dumps(FORMAT_3).encode(),
    "format-4.0": changed(nbformat_minor=0),
    "no-metadata": changed(metadata={}),
    "odd-metadata": changed(metadata={"kernelspec": None, "language_info": "python", "widgets": []}),
    "bare-cells": changed(lambda cell: {"cell_type": cell["cell_type"], "source": cell["source"] or None}),
    "odd-types": changed(lambda cell: cell | {"cell_type": "python" if "outputs" in cell else "Markdown "}),
    "odd-cells": changed(lambda cell: cell | {"id": "a b", "outputs": None, "execution_count": "*", "metadata": 1}),
}


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
@pytest.mark.parametrize("name", ["a.ipynb", "stdin"])
def test_the_same_cells_as_from_a_clean_file(data, name):
    assert [(cell.number, cell.kind, cell.text) for cell in read_bytes(data, name).cells] == EXPECTED


@pytest.mark.parametrize("notebook", [FORMAT_3, json.loads(SAME["odd-cells"]), json.loads(SAME["odd-metadata"])])
def test_a_repaired_notebook_fits_the_schema(notebook):
    repaired = repair_notebook(notebook)
    nbformat.validate(repaired)
    assert read_notebook(repaired, "a").cells == read_notebook(notebook, "a").cells


def test_repair_keeps_tags():
    notebook = json.loads(changed(lambda cell: cell | {"metadata": {"tags": ["a", "a", 1]}}))
    assert repair_notebook(notebook)["cells"][1]["metadata"] == {"tags": ["a"]}


REFUSED = [
    ("a.ipynb", b"", "is empty"),
    ("a.ipynb", b"[1]", "not a notebook"),
    ("a.ipynb", b'{"a": 1}', "no list of cells"),
    ("a.ipynb", b"print(1)", "not JSON"),
    ("a.ipynb", b'{"cells": [],\n "a": 1 "b": 2, "c": 3}', "not valid JSON at line 2"),
    ("a.ipynb", b'{"cells": [1]}', "cell 1 is not"),
    ("a.ipynb", b'{"cells": [{"cell_type": "code", "source": 1}]}', "source of cell 1"),
    ("a.ipynb", b'{"cells": [\n<<<<<<< HEAD\n{}\n=======\n>>>>>>> b\n]}', "merge conflict markers at line 2"),
    ("a.ipynb", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
    ("a.ipynb", b"\n\n<!DOCTYPE html>\n<html>", "HTML page"),
    ("a.ipynb", b"PK\x03\x04\0\0", "zip archive"),
    ("a.ipynb", bytes(range(256)), "binary file"),
    ("a.ipynb", changed(metadata={"kernelspec": {"name": "ir"}, "language_info": {"name": "python"}}), "language is R"),
    ("a.ipynb", changed(metadata={"language_info": {"name": "julia"}}), "language is julia"),
    ("a.ipynb", changed(nbformat=5), "format 5"),
    ("a.py", b"x = 1\ny = '\xe9'\n", "line 2 is not valid UTF-8"),
    ("a.py", b"x = 1\ry = '\xe9'\r", "line 2 is not valid UTF-8"),
    ("a.py", b"\xef\xbb\xbf\n'\xe9'\n", "line 2 is not valid UTF-8"),
    ("a.ipynb", CLEAN.encode("cp1252", "replace"), r"line \d+ is not valid UTF-8; save the file as UTF-8"),
    ("a.py", b"# coding: klingon\n", "unknown encoding: klingon"),
    ("a.py", b"# coding: hex\n", "unknown encoding: hex"),
    ("a.py", b"\xef\xbb\xbf# coding: cp1252\n", "after a byte order mark it must say utf-8"),
    ("a.py", b"x = 1\n" * 1000 + b"\0", "binary file"),
    ("a.pdf", b"%PDF-1.7", "is a PDF"),
    ("a.py", b"x = 1\n<<<<<<< HEAD\nx = 2\n=======\n>>>>>>> b\n", "merge conflict"),
    ("a.py", b"x = 1\nprint 'a'\n", "line 2 does not parse as Python: it is Python 2"),
    ("a\nb.R", b"x <- 1\n", r"a\\nb.R: is not a notebook"),
]


@pytest.mark.parametrize(("name", "data", "cause"), REFUSED, ids=[cause for _, _, cause in REFUSED])
def test_a_refusal_names_its_cause_in_one_line(name, data, cause):
    with pytest.raises(SourceError, match=cause) as refusal:
        translate(read_bytes(data, name))
    assert "\n" not in str(refusal.value)


def test_a_file_cut_anywhere_is_called_truncated():
    data = CLEAN.encode()
    for length in range(1, len(data)):
        with pytest.raises(SourceError, match="truncated"):
            read_bytes(data[:length], "a.ipynb")


def test_paths(tmp_path):
    with pytest.raises(SourceError, match="no such file"):
        read_path(tmp_path / "a.ipynb")
    with pytest.raises(SourceError, match="is a folder"):
        read_path(tmp_path)
    path = harness.write_notebook(tmp_path / "Copy of é (1) [x] 'y' #2.ipynb.txt", CELLS)
    assert (read_path(path).kind, read_path(path).folder) == ("notebook", tmp_path)


def test_saved_output(tmp_path):
    notebook = harness.notebook(["a", "b"])
    notebook["cells"][0]["outputs"] = [
        {"output_type": "stream", "name": "stdout", "text": ["1\n", "2\n"]},
        {"output_type": "stream", "name": "stderr", "text": "no"},
        {"output_type": "display_data", "data": {"text/plain": "3"}},
        {"output_type": "display_data", "data": {"text/plain": "no", "text/html": "no"}},
    ]
    assert [cell.printed for cell in read_notebook(notebook, "a", outputs=True).cells] == ["1\n2\n3\n", None]


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("try: pass\nexcept* E: pass", (3, 11)),
        ("type A = int", (3, 12)),
        ("def f[T](x): pass", (3, 12)),
        ('f"{d["k"]}"', (3, 12)),
        ("class A[T = int]: pass", (3, 13)),
        ("x = t'{a}'", (3, 14)),
        ("try: pass\nexcept KeyError, OSError: pass", (3, 14)),
        ("lazy import a", (3, 15)),
        ("[*a for a in b]", (3, 15)),
        ("x = {**a for a in b}", (3, 15)),
    ],
)
def test_newer_syntax_is_named(text, version):
    messages = [note.message for note in translated(text).notes]
    assert len(messages) == (sys.version_info < version)
    assert all("needs a newer Python, {}.{} or later".format(*version) in message for message in messages)


SCRIPTS = {
    "plain": "x = 'é€'".encode(),
    "marked": "x = 'é€'".encode("utf-8-sig"),
    "marked-and-declared": "# -*- coding: utf-8 -*-\r\nx = 'é€'".encode("utf-8-sig"),
    "declared": "# coding: cp1252\nx = 'é€'".encode("cp1252"),
    "declared-on-line-2": "#!/usr/bin/env python\r# -*- coding: cp1252 -*-\rx = 'é€'".encode("cp1252"),
    "accent-on-the-coding-line": "# coding: iso-8859-15, by José\nx = 'é€'".encode("iso-8859-15"),
}


@pytest.mark.parametrize("data", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_is_decoded_as_python_does(data, tmp_path):
    (tmp_path / "tool").write_bytes(data)
    [cell] = read_path(tmp_path / "tool").cells
    assert ast.dump(ast.parse(cell.text)) == ast.dump(ast.parse(data))
    assert cell.text.split("\n")[-1] == read_module(tmp_path / "tool").split("\n")[-1] == "x = 'é€'"


@pytest.mark.parametrize("encoding", WIDE_ENCODINGS)
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
def test_a_script_in_an_encoding_that_python_refuses_is_refused_by_its_name(encoding, mark):
    data = f"{mark}x = 1\n".encode(encoding)
    with pytest.raises((SyntaxError, ValueError)):
        ast.parse(data)
    with pytest.raises(SourceError, match=f"is {encoding[:6].upper()}, which Python does not run; save"):
        read_bytes(data, "a.py")
