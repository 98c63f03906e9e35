import json
import re
import sys
from importlib import metadata

import pytest

from jupyter_spawnsafe.documents.read import read_notebook
from jupyter_spawnsafe.export.write.header import header
from jupyter_spawnsafe.syntax.text import EXPORT_MARK, is_exported
from jupyter_spawnsafe.translate.translator import translate
from tests import harness
from tests.translate.support import translated

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def text_of(*cells, uses_reducers=False):
    return header(translated(*cells), python="3.10", uses_reducers=uses_reducers, remarks=[])


def dependencies(text):
    from packaging.requirements import Requirement

    lines = text.split("\n")
    assert lines[0] == "# /// script"
    listed = tomllib.loads("\n".join(line[2:] for line in lines[1 : lines.index("# ///")]))["dependencies"]
    assert all(map(Requirement, listed))
    return listed


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("!pip -q install -U a 'b[x, y]>=1,<2' c==1.0+cu1 --no-deps", ["a", "b[x, y]>=1,<2", "c==1.0+cu1"]),
        ("%pip install a==1\n!python -m pip install A\n!uv pip install --python 3 b", ["a==1", "b"]),
        ("import sys\n!{sys.executable} -m pip install a\n!sudo pip3 install b", ["a", "b"]),
        ("v = '1.2'\n!pip install a=={v} b>=2", ["a==1.2", "b"]),
        ("%%bash\npip install \\\n  a  # why", ["a"]),
        ("subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'a'])", ["a"]),
        ("!pip install git+https://h/o/timm.git\nimport timm", ["timm @ git+https://h/o/timm.git"]),
        ("!pip install 'git+https://u:token@h/o/r#egg=a'", ["a @ git+https://h/o/r#egg=a"]),
        (
            "import os, cv2, sklearn.svm\ndef f():\n    from PIL import Image",
            ["opencv-python", "pillow", "scikit-learn"],
        ),
        ("!pip install opencv-python-headless my-tool\nimport cv2, my_tool", ["my-tool", "opencv-python-headless"]),
        ("%%writefile m.py\nimport numpy", ["numpy"]),
        ("!pip install jupyter_spawnsafe\n!pip uninstall -y a\nimport IPython, google.colab", []),
        ("# /// script\n# dependencies = [\n#   'a[x]',\n# ]\n# ///", ["a[x]"]),
    ],
)
def test_dependencies(cell, expected):
    text = text_of(cell)
    assert dependencies(text) == expected
    assert "token" not in text
    assert "Also imports" not in text


def test_nothing_is_guessed():
    pip = "!pip install -r r.txt -e . git+https://h/o/r a.whl 'b\"]; x' c=={v}"
    text = text_of(f"v = f()\n{pip}\nimport mystery, mine", "%%writefile mine.py\npass")
    assert dependencies(text) == []
    assert text.split("\n")[-2].endswith(": mystery")
    assert text.endswith('gave pip: -r r.txt, git+https://h/o/r, a.whl, b"]; x, c=={v}, .')


def test_programs_and_what_is_left():
    text = text_of("!cd a && git pull | head -1; echo; python x; ./mine", *["m.cuda()"] * 6)
    assert "programs: git, head\n" in text
    assert "- cell 2, line 1; cell 3, line 1; cell 4, line 1; cell 5, line 1 and 2 more: CUDA is hard-coded" in text


def test_names_and_remarks_stay_comments():
    translation = translate(read_notebook(harness.notebook([]), "folder/coding=x\rraise\n.ipynb"))
    text = header(translation, python="3.10", uses_reducers=False, remarks=["a\nraise\n/// script"])
    assert re.fullmatch(r"((#[^\r\n]*)?\n)*", text + "\n")
    assert "coding" not in "".join(text.split("\n")[:2])
    assert text.count("\n# /// script") == 0
    assert EXPORT_MARK in text
    assert is_exported(text)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (None, []),
        ({"url": "file:///no/such/folder", "dir_info": {}}, []),
        ({"url": harness.ROOT.as_uri(), "dir_info": {}}, []),
        ({"url": harness.ROOT.as_uri(), "vcs_info": {"vcs": "git", "commit_id": "abc"}}, []),
        ({"url": "http://localhost:8000/a.whl", "archive_info": {}}, []),
        (
            {"url": "ssh://me:secret@example.org/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["jupyter-spawnsafe @ git+ssh://example.org/r@abc"],
        ),
        ({"url": "https://example.org/a.whl?token=secret", "archive_info": {}}, []),
        ({"url": "https://192.168.1.5/a.whl", "archive_info": {}}, []),
        ({"url": "https://builds/a.whl", "archive_info": {}}, []),
        (
            {"url": "https://user:token@example.org/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["jupyter-spawnsafe @ git+https://example.org/r@abc"],
        ),
    ],
)
def test_we_are_named_by_a_source_that_others_can_install_from(record, expected, tmp_path, monkeypatch):
    if record:
        (tmp_path / "direct_url.json").write_text(json.dumps(record))
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(tmp_path))
    text = text_of("x = 1", uses_reducers=True)
    assert dependencies(text) == expected
    assert ("# Needs jupyter-spawnsafe" in text) == (not expected)
