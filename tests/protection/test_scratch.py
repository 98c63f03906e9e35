"""`verify` finds what the notebook reads, and changes nothing outside its scratch folder."""

import ctypes
import os
import shutil
import sys

import pytest

from jupyter_spawnsafe.runner.inventory import take_inventory
from jupyter_spawnsafe.runner.scratch import Scratch
from tests.protection.projects import Project, needs_a_throw_away_machine

pytestmark = needs_a_throw_away_machine
HAS_LANDLOCK = sys.platform == "linux" and ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1) >= 3


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def verify(project, cell, *arguments, **variables):
    project.notebook("import os, shutil", cell, "print('done')")
    before = project.files()
    result = project.tool("verify", "nb.ipynb", *arguments, **variables)
    assert project.harmed(before) == []
    assert "--share" in arguments or project.files().keys() == before.keys()
    return result


def sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(size)


def test_links_neighbours_and_hidden_folders_are_copies(project):
    project.write("../../store/a.txt", "linked")
    project.write("settings.yaml", "data: ../far/b.txt")
    project.write("../far/b.txt", "configured")
    (project.folder / "images/absolute").symlink_to(project.home / "store")
    (project.folder / "images/up").symlink_to("../..")
    cell = """
shutil.move("images/absolute/a.txt", "a.txt")
shutil.move("images/up/data/raw.csv", "raw.csv")
os.remove(open("settings.yaml").read().split()[1])
os.remove(".git/HEAD")
shutil.rmtree(os.path.join(os.pardir, os.pardir, "pap" + "ers"))
print(open("a.txt").read())"""
    assert "(2 lines)" in verify(project, cell).ok()


def test_content_root_is_copied_too(project):
    cell = "for name in os.listdir('/content'):\n    print(name)\n    os.remove(f'/content/{name}')"
    assert "(2 lines)" in verify(project, cell, CONTENT_ROOT=str(project.home / "papers")).ok()


def test_an_own_root_is_lent_the_files_that_the_notebook_names(project):
    cell = "assert os.listdir('/content') == ['images']\nprint(open('../data/raw.csv').read(), end='')\n!rm -r *"
    result = verify(project, cell)
    assert "(2 lines)" in result.ok()
    assert "The script will not find images, ../data from its root" in result.err.replace(
        "../data, images", "images, ../data"
    )


def test_absolute_writes_are_named_before_anything_runs(project):
    target = project.home / "papers"
    cell = f"OUT = {str(target)!r}\nopen(os.path.join(OUT, 'new.txt'), 'w').close()"
    refused = verify(project, cell)
    assert refused.status == 2 and f"cell 2, line 2: {target}/new.txt" in refused.err and "Running" not in refused.err
    allowed = verify(project, cell, "--share", str(target))
    assert allowed.ok() and allowed.err.index("new.txt") < allowed.err.index("Running")
    assert (target / "new.txt").exists()


def test_a_computed_write_outside_is_stopped_and_named(project):
    result = verify(project, "os.remove(os.environ['HOME'] + '/papers/draft.txt')")
    assert result.status == 2
    assert f"It was stopped from changing {project.home}/papers/draft.txt" in result.err


@pytest.mark.skipif(not HAS_LANDLOCK, reason="needs Landlock")
def test_other_programs_are_stopped_too(project):
    verify(project, "os.system('rm -r {0}/papers; echo x > {0}/code/data/raw.csv'.format(os.environ['HOME']))").ok()


def test_without_room_it_refuses_with_the_size_and_the_way_round(project):
    size = 2 * shutil.disk_usage(project.box).total
    sparse(project.folder / "big/huge", size)
    project.notebook("import os\nprint(os.path.getsize('big/huge'))")
    result = project.tool("verify", "nb.ipynb")
    if result.status == 0:
        pytest.skip("this file system makes reflinks")
    assert result.status == 2 and "no room" in result.err and "Running" not in result.err
    assert f"{project.folder}/big/huge (" in result.err and "--share FOLDER" in result.err
    assert "(1 line)" in project.tool("verify", "nb.ipynb", "--share", "big").ok()


def test_a_large_neighbour_is_copied_only_if_something_names_it(project):
    sparse(project.folder / "../videos/a", 2**30)
    for code, is_taken in (("os.listdir('..')", False), ("Path.cwd().parent / 'videos'", True)):
        inventory = take_inventory(project.folder, code, [], [], project.box / "tmp")
        videos = project.home / "code/videos"
        assert (videos in inventory, videos in inventory.left_out) == (is_taken, not is_taken)


def test_renewal_undoes_a_run_and_copies_only_what_it_changed(project):
    sparse(project.folder / "large", 101 * 10**6)
    os.mkfifo(project.folder / "pipe")
    said = []
    inventory = take_inventory(project.folder, "", [], [], project.box / "tmp")
    scratch = Scratch(inventory, project.box / "tmp/work", said.append)
    scratch.renew()
    copy = scratch.mirror(project.folder)
    first = {path: path.is_file() and path.stat().st_size for path in copy.rglob("*")}
    (copy / "utils.py").write_text("# else\n")
    (copy / "images/1.jpg").rename(copy / "moved.jpg")
    (copy / "new").mkdir()
    (copy / "out").symlink_to(project.home)
    scratch.renew()
    assert {path: path.is_file() and path.stat().st_size for path in copy.rglob("*")} == first
    assert (copy / "utils.py").read_text() == "# mine\n"
    assert (project.home / "papers/draft.txt").exists()
    assert [line for line in said if line.startswith("Copying")] == ["Copying 9 files, 101 MB in all."]


def test_sharing_the_whole_folder_is_refused(project):
    result = verify(project, "x = 1", "--share", "..")
    assert result.status == 2 and "--in-place" in result.err


def test_a_kaggle_notebook_with_its_own_root_finds_what_is_above(project):
    cell = "for name in os.listdir('/kaggle/working'):\n    name in 'x' and os.remove(name)\nopen('../data/raw.csv')"
    assert "prints the same" in verify(project, cell).ok()


def test_a_shared_path_has_to_exist(project):
    result = verify(project, "pass", "--share", str(project.home / "new"))
    assert result.status == 2 and "such as its parent" in result.err


def test_a_module_is_held_to_the_same_rules(project):
    project.write("pkg/train.py", "import os, sys\nos.remove(sys.argv[1])\nprint('done')")
    before = project.files()
    assert "(1 line)" in project.tool("verify", "-m", "pkg.train", "--", "../data/raw.csv").ok()
    stopped = project.tool("verify", "-m", "pkg.train", "--", str(project.home / "papers/draft.txt"))
    assert stopped.status == 2 and "It was stopped from changing" in stopped.err
    assert project.files() == before
    project.write("pkg/save.py", f"open({str(project.home / 'new.txt')!r}, 'w')")
    refused = project.tool("verify", "-m", "pkg.save")
    assert refused.status == 2 and f"in pkg: {project.home}/new.txt" in refused.err and "Running" not in refused.err
