"""What `fix` does to files as bytes, and what it prints."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jupyter_spawnsafe.frontends.commands import fix
from tests import harness

BEFORE = """\
from multiprocessing import Process


def start(name):
    # Caf\xe9 au lait.
    Process(target=lambda: print('\xe9', name)).start()


if __name__ == '__main__':
    start('a')
"""
AFTER = """\
from functools import partial
from multiprocessing import Process


def _print_name(name):
    return print('\xe9', name)


def start(name):
    # Caf\xe9 au lait.
    Process(target=partial(_print_name, name)).start()


if __name__ == '__main__':
    start('a')
"""
SAVED_AS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "latin-1": lambda text: f"#!/usr/bin/env python\n# coding: latin-1\n{text}".encode("latin-1"),
    "cp1252 crlf": lambda text: f"# -*- coding: cp1252 -*-\n{text}".replace("\n", "\r\n").encode("cp1252"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "mixed line ends": lambda text: text.replace("lait.\n", "lait.\r\n").encode(),
    "form feed": lambda text: text.replace("\nif ", "\f\nif ").encode(),
    "line separator": lambda text: text.replace("au lait", "au\u2028lait").encode(),
}


def write(name, text=BEFORE):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_keeps_its_form_and_a_second_run_changes_nothing(cli, form):
    path = Path("job.py")
    path.write_bytes(SAVED_AS[form](BEFORE))
    assert cli("fix", ".").status == 0
    assert path.read_bytes() == SAVED_AS[form](AFTER)
    written = path.stat()
    assert cli("fix", ".").out == "Found nothing that breaks under spawn in 1 file.\n"
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_takes_the_patch_of_every_form(tmp_path):
    for form, save in SAVED_AS.items():
        (tmp_path / f"\xe9 {form}.py").write_bytes(save(BEFORE))
    command = [sys.executable, "-m", "jupyter_spawnsafe", "fix", "--diff", "--jobs=1", "."]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (shown.returncode, shown.stderr.strip()) == (1, b"Would fix 12 findings in 12 files.")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", "-c", "core.autocrlf=false", "apply"], cwd=tmp_path, input=shown.stdout, check=True)
    for form, save in SAVED_AS.items():
        assert (tmp_path / f"\xe9 {form}.py").read_bytes() == save(AFTER)


def test_it_lists_what_it_fixed(cli):
    write("job.py")
    assert cli("fix", "job.py").out.splitlines() == [
        "job.py:6: fixed unpicklable-lambda",
        "Fixed 1 finding in 1 file.",
        "Found nothing that breaks under spawn in 1 file.",
    ]


def test_only_named_files_change(cli):
    named, other, excluded = write("a.py"), write("b.py"), write("old/c.py")
    cli("fix", "a.py", "old", "--exclude", "c.py")
    assert [path.read_text("utf-8") for path in (named, other, excluded)] == [AFTER, BEFORE, BEFORE]


def test_a_rule_that_is_off_is_not_fixed(cli):
    path = write("job.py")
    assert cli("fix", ".", "--ignore", "unpicklable-lambda").status == 0
    assert path.read_text("utf-8") == BEFORE
    silenced = BEFORE.replace(".start()", ".start()  # spawnsafe: ignore")
    write("job.py", silenced)
    assert cli("fix", ".").status == 0
    assert path.read_text("utf-8") == silenced


def test_a_notebook_is_left_alone(cli):
    path = harness.write_notebook(Path("job.ipynb"), [BEFORE])
    before = path.read_bytes()
    result = cli("fix", "job.ipynb")
    assert (result.status, path.read_bytes()) == (1, before)
    assert "notebooks are left alone: export one with `jupyter spawnsafe export`" in result.err


def test_a_script_with_magics_is_left_alone(cli):
    path = write("job.py", f"# %%\n%time pass\n{BEFORE}")
    before = path.read_bytes()
    result = cli("fix", "job.py")
    assert (result.status, path.read_bytes()) == (1, before)
    assert "not plain Python" in result.out


def test_a_broken_file_is_named_and_the_others_are_fixed(cli):
    good, bad = write("good.py"), write("bad.py", "def (:\n")
    result = cli("fix", ".", "missing.py")
    assert (result.status, good.read_text("utf-8"), bad.read_text()) == (2, AFTER, "def (:\n")
    assert "bad.py" in result.err
    assert "missing.py" in result.err


def test_standard_input_is_refused(cli):
    result = cli("fix", "-")
    assert (result.status, result.err) == (2, "error: `fix` repairs files, and cannot read standard input\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_a_link_stays_a_link_and_the_mode_is_kept(cli):
    real = write("real.py")
    real.chmod(0o750)
    Path("link.py").symlink_to("real.py")
    assert cli("fix", ".").status == 0
    assert Path("link.py").is_symlink()
    assert (real.read_text("utf-8"), real.stat().st_mode & 0o777) == (AFTER, 0o750)


def test_no_file_changes_if_one_is_read_only(cli):
    first, second = write("a.py"), write("b.py")
    second.chmod(0o444)
    result = cli("fix", ".")
    assert (result.status, result.err) == (2, "error: b.py: is read-only, so no file was changed\n")
    assert first.read_text("utf-8") == second.read_text("utf-8") == BEFORE


def test_no_file_changes_if_the_disk_fills_up(cli, monkeypatch):
    paths = write("a.py"), write("b.py")
    synced = []

    def fsync(descriptor):
        synced.append(descriptor)
        if len(synced) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    result = cli("fix", ".")
    assert (result.status, result.err) == (2, "error: b.py: cannot be written: No space left on device\n")
    assert {path.name: path.read_text("utf-8") for path in Path().iterdir()} == {path.name: BEFORE for path in paths}


def test_an_edit_made_meanwhile_is_not_lost(cli, monkeypatch):
    path = write("job.py")
    repair = fix.repair

    def repair_while_the_user_types(*arguments):
        repairs = repair(*arguments)
        write("job.py", f"{BEFORE}# new\n")
        return repairs

    monkeypatch.setattr(fix, "repair", repair_while_the_user_types)
    result = cli("fix", ".")
    assert (result.status, path.read_text("utf-8")) == (2, f"{BEFORE}# new\n")
    assert "was edited while `fix` ran" in result.err


def test_check_says_how_many_findings_it_can_fix(cli):
    write("a.py")
    write("b.py", BEFORE.replace(".start()", ".start()\n    name = 'b'"))
    report = cli("check", ".").out
    assert report.startswith("Of 2 findings, `jupyter spawnsafe fix` can fix 1; `jupyter spawnsafe run` cures 1.")
    assert report.count("or run `jupyter spawnsafe fix`") == 1
