import os
import sys

import pytest

from jupyter_spawnsafe.runner.scratch import Scratch

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and named pipes")


def test_what_is_too_large_to_copy_is_linked_and_survives_renewal(tmp_path):
    (tmp_path / "data").mkdir()
    with open(tmp_path / "data/huge", "wb") as sparse:
        sparse.truncate(2**30)
    (tmp_path / "small").write_text("mine")
    os.mkfifo(tmp_path / "pipe")
    private = tmp_path / "private"
    private.mkdir()

    scratch = Scratch(tmp_path, private)
    scratch.renew()
    (scratch.folder / "small").write_text("changed")
    (scratch.folder / "new").touch()
    scratch.renew()

    assert [entry.name for entry in scratch.linked] == ["data", "pipe"]
    assert sorted(os.listdir(scratch.folder)) == ["data", "pipe", "small"]
    assert (scratch.folder / "small").read_text() == (tmp_path / "small").read_text() == "mine"
    assert (scratch.folder / "data/huge").samefile(tmp_path / "data/huge")
