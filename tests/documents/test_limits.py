"""Input that is very large or very deep."""

import json
import sys

import pytest

from jupyter_spawnsafe.documents import limits
from jupyter_spawnsafe.documents.document import SourceError
from jupyter_spawnsafe.documents.read import read_bytes, read_notebook
from jupyter_spawnsafe.syntax.deep_stack import MAX_DEPTH
from tests import harness
from tests.translate.support import translated

CHAINS = {
    "plus": "x = '/content/a'" + " + 'b'" * 2000,
    "elif": "x = 1\nif x == 0:\n    !echo\n" + "".join(f"elif x == {n}:\n    y = {n}\n" for n in range(2000)),
    "methods": "x = 'a'" + ".strip()" * 1000,
}
POOL = "from multiprocessing import Pool\nwith Pool(1) as pool:\n    print(pool.map(len, [[x]]))"
# A limit that the child puts on itself before it starts the command line.
CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
runpy.run_module("jupyter_spawnsafe", run_name="__main__")
"""


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_long_chains_are_checked_and_exported(chain, tmp_path):
    harness.write_notebook(tmp_path / "a.ipynb", [chain, POOL])
    assert harness.spawnsafe("check", "a.ipynb", folder=tmp_path).status in (0, 1)
    harness.spawnsafe("export", "a.ipynb", folder=tmp_path).ok()
    assert harness.run_script(tmp_path / "a.py").ok() == "[1]\n"


@pytest.mark.parametrize("text", ["x = 1" + "+1" * MAX_DEPTH, "x = " + "-" * 100_000 + "1"], ids=["sum", "signs"])
def test_deeper_code_is_refused(text):
    with pytest.raises(SourceError, match="cell 2 is nested too deeply: the limit is 2,500"):
        translated("pass", text)


@pytest.mark.parametrize(
    "text", ["!" + "$(" * 5000, "%%time\n" * 5000, "%time " * 5000, "!{" + "-" * 9000 + "1}", "(" * 5000], ids=range(5)
)
def test_deep_magics_are_set_aside_or_refused(text):
    try:
        assert translated(text).notes
    except SourceError as error:
        assert "nested too deeply" in str(error)


def test_too_much_is_refused():
    with pytest.raises(SourceError, match="50,000 cells"):
        read_notebook({"cells": [{}] * (limits.MAX_CELLS + 1)}, "a")
    with pytest.raises(SourceError, match="10,000,000 characters"):
        read_bytes(b"#" * (limits.MAX_TEXT_CHARACTERS + 1), "a.py")
    with pytest.raises(SourceError, match="nested too deeply"):
        read_bytes(b'{"cells": ' + b"[" * 1_000_000, "a.ipynb")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.parametrize("kind", ["outputs", "huge", "deep"])
def test_under_a_cap_on_memory_and_time(kind, tmp_path):
    notebook = harness.notebook(["x = 1" + "+1" * 1_000_000 * (kind == "deep")])
    if kind == "outputs":
        notebook["cells"][0]["outputs"] = [{"output_type": "display_data", "data": {"image/png": "A" * 2**20}}] * 200
    path = tmp_path / "a.ipynb"
    with path.open("w") as file:
        json.dump(notebook, file)
        if kind == "huge":
            file.truncate(8 << 30)
    result = harness.run([sys.executable, "-c", CAPPED, "check", path.name], tmp_path)
    path.unlink()
    assert result.status == (0 if kind == "outputs" else 2), result.err
    assert {"outputs": "", "huge": "the limit is 1,024 MB", "deep": "nested too deeply"}[kind] in result.err
