"""`check` on folders of Python files. In each project, a line that should be reported ends in `# RULE`."""

import json
import re
import textwrap

import pytest

from jupyter_spawnsafe.analysis.project.programs import plan
from jupyter_spawnsafe.analysis.project.sources import projects_of
from jupyter_spawnsafe.checker.rules import RULES

DATA = """
def make():
    return [lambda x: x]  # unpicklable-lambda
"""
START = """
from torch.utils.data import DataLoader
if __name__ == "__main__":
    list(DataLoader({}, num_workers=2))
"""
TRAIN = START.format("make()")
FROM_PACKAGE = "from pkg.data import make" + TRAIN
PACKAGE = {"pkg/__init__.py": "", "pkg/data.py": DATA}
PLUGINS = {
    "data/__init__.py": "",
    "data/base.py": "class Base: pass",
    "data/plain_dataset.py": """
        from data.base import Base
        def augment(): return [lambda x: x]
        class Other:
            def __init__(self): self.step = lambda x: x
        class Plain(Base):
            def __init__(self): self.step = lambda x: x  # unpicklable-lambda
    """,
    "data/unrelated.py": """
        class Plain:
            def __init__(self): self.step = lambda x: x
    """,
}

ROOTS = {
    "entry inside the package": {**PACKAGE, "pkg/train.py": FROM_PACKAGE},
    "relative import": {**PACKAGE, "pkg/train.py": "from .data import make" + TRAIN},
    "a package's __main__": {**PACKAGE, "pkg/__main__.py": "from . import data\nmake = data.make" + TRAIN},
    "tools beside the package": {**PACKAGE, "tools/train.py": FROM_PACKAGE},
    "src": {"src/pkg/__init__.py": "", "src/pkg/data.py": DATA, "scripts/train.py": FROM_PACKAGE},
    "no __init__": {"pkg/data.py": DATA, "tools/train.py": FROM_PACKAGE},
    "a path from __file__, in a module": {
        "lib/deep/sets.py": DATA,
        "old/deep/sets.py": "def make(): return [lambda x: x]",
        "_paths.py": "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'lib', 'deep'))",
        "train.py": "import _paths\nfrom sets import make" + TRAIN,
    },
    "two projects with the same names": {
        "bio/data.py": DATA,
        "bio/train.py": "from data import make" + TRAIN,
        "chem/data.py": "def make(): return [abs]\ndef other(): return [lambda x: x]",
        "chem/train.py": "from data import make" + TRAIN,
    },
    "two entry points": {**PACKAGE, "train.py": FROM_PACKAGE, "test.py": FROM_PACKAGE},
    "no entry point": {
        **PACKAGE,
        "pkg/loaders.py": """
            from torch.utils.data import DataLoader
            from .data import make
            def loader(): return DataLoader(make(), num_workers=2)
        """,
    },
    "a module chosen by name": {
        **PLUGINS,
        "train.py": """
import importlib, sys
from data.base import Base
def make():
    name = "data." + sys.argv[1] + "_dataset"
    for member in vars(importlib.import_module(name)).values():
        if isinstance(member, type) and issubclass(member, Base):
            found = member
    return found()"""
        + TRAIN,
    },
    "a relative module chosen by name": {
        **PLUGINS,
        "data/__init__.py": """
            from importlib import import_module
            def make(name): return import_module(f".{name}_dataset", __package__).Plain()
        """,
        "train.py": "import data" + START.format("data.make(input())"),
    },
}

WORK = "from . import config\ndef work(x): return x * config.SCALE * config.cfg.scale * len(config.NAMES)"
CONFIG = """
SCALE, NAMES = 1, []
class Config:
    scale = 1
cfg = Config()
def setup():
    global SCALE
    SCALE = 2
"""
STATE = """
from multiprocessing import Pool
from pkg import config
from pkg.work import work
{}
if __name__ == "__main__":
    {}
    Pool().map(work, [1])
"""

MODEL = """
from torch import nn
from torch.utils.data import DataLoader
import settings
def make_loader():
    return DataLoader([], num_workers=2, collate_fn=settings.collate)
class Net(nn.Module):
    def __init__(self, given=None):
        super().__init__()
        {}
    def forward(self, x):
        {}
        return x
"""
USES_MODEL = """
from multiprocessing import Pool
from torch.utils.data import DataLoader
import net, settings
if __name__ == "__main__":
    settings.collate = lambda x: x{}
    model = net.Net(settings.cfg)
    model(1)
    Pool().map(settings.work, [{}])
"""
SETTINGS = "class Config: size = 1\ncfg, size = Config(), 1\ndef work(x): return cfg.size + size"
LAMBDA = "  # unpicklable-lambda"


@pytest.fixture
def project(cli, tmp_path):
    """Writes files and checks `paths`. The findings must be the marked ones."""

    def check(files, *paths, only=None):
        marked = []
        for name, text in files.items():
            text = textwrap.dedent(text).strip("\n") + "\n"
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            marks = (re.search(r"  # ([\w-]+)$", line) for line in text.split("\n"))
            marked += [(name, number, mark[1]) for number, mark in enumerate(marks, 1) if mark]
        result = cli("check", "--format", "json", *(paths or ["."]))
        assert result.status in (0, 1), result
        findings = json.loads(result.out)["findings"]
        found = [(each["path"].replace("\\", "/"), each["line"], each["rule"]) for each in findings]
        assert sorted(found) == sorted(marked if only is None else [each for each in marked if each[0] in only])
        return findings

    return check


@pytest.mark.parametrize("files", ROOTS.values(), ids=ROOTS)
def test_a_culprit_is_found_once_by_a_relative_path(project, files):
    assert len(project(files)) == 1


@pytest.mark.parametrize("files", ROOTS.values(), ids=ROOTS)
def test_an_edited_file_is_checked_in_the_light_of_its_project(project, files):
    [edited] = [name for name, text in files.items() if LAMBDA in text]
    project({**files, ".git/HEAD": ""}, edited)


def test_a_named_file_is_not_blamed_for_the_others(project):
    files = {**PACKAGE, "train.py": "import other\n" + FROM_PACKAGE, "other.py": "SIZE = 1"}
    project(files, "other.py", only=[])


def test_a_route_names_the_file_that_sends(project):
    [finding] = project({**PACKAGE, "tools/train.py": FROM_PACKAGE})
    assert finding["route"].replace("\\", "/").endswith("(tools/train.py, line 4)")


def test_several_processes_give_the_same_report(project):
    files = PACKAGE | {f"train_{number}.py": FROM_PACKAGE for number in range(16)}
    assert project(files, "--jobs", "2", ".") == project(files, "--jobs", "1", ".")


@pytest.mark.parametrize(
    "change", ["config.SCALE = 2", "config.cfg.scale = 2", "config.NAMES.append(1)", "config.Config.scale = 2"]
)
def test_state_that_an_entry_point_sets_in_a_module(project, change):
    files = {"pkg/__init__.py": "", "pkg/config.py": CONFIG, "pkg/work.py": WORK}
    project(files | {"train.py": STATE.format("", change + "  # library-state")})
    project(files | {"train.py": STATE.format(change, "pass")})


def test_state_that_a_module_sets_when_an_entry_point_calls_it(project):
    config = CONFIG.replace("SCALE = 2", "SCALE = 2  # library-state")
    files = {"pkg/__init__.py": "", "pkg/config.py": config, "pkg/work.py": WORK}
    project(files | {"train.py": STATE.format("", "config.setup()")})
    project(files | {"train.py": STATE.format("", "config.setup()")}, "train.py")


def test_state_that_workers_do_not_read_is_no_finding(project):
    files = {"pkg/__init__.py": "", "pkg/config.py": CONFIG, "pkg/work.py": WORK}
    project(files | {"train.py": STATE.format("", "config.VERBOSE = True")})


@pytest.mark.parametrize(
    "line",
    [
        RULES["unresolved-import"].example + "  # unresolved-import",
        "from pkg.gone import make  # unresolved-import",
        "import pkg.gone  # unresolved-import",
        "from pkg import gone  # unresolved-import",
        "from pkg import data, VERSION",
        "from pkg.native import make",
        "import some_library",
        "try:\n    import pkg.gone\nexcept ImportError:\n    pass",
        "from IPython import embed\nembed()",
    ],
)
def test_an_own_import_that_is_not_found_is_reported(project, line):
    project({"pkg/__init__.py": "VERSION = 1", "pkg/data.py": "", "pkg/native.pyx": "", "pkg/train.py": line})


def test_an_unknown_library_is_reported_only_if_it_supplies_what_workers_are_given(project):
    files = {"sets.py": "import strange\nclass Data:\n    def __getitem__(self, index): return strange.read(index)"}
    project(files | {"train.py": "from sets import Data" + START.format("Data()")})
    project(files | {"train.py": "import strange  # incomplete-analysis" + START.format("strange.Data()")})


@pytest.mark.parametrize(
    ("in_init", "in_forward", "mark", "sent"),
    [
        ("self.step = lambda x: x", "pass", "", "1"),
        ("self.step = lambda x: x" + LAMBDA, "pass", "", "model"),
        ("self.step = lambda x: x" + LAMBDA, "pass", "", "model.step"),
        ("setattr(self, 'step', lambda x: x)" + LAMBDA, "pass", "", "model.step"),
        ("self.loader = make_loader()", "pass", LAMBDA, "1"),
        ("pass", "list(make_loader())", LAMBDA, "1"),
        ("settings.size = 2  # library-state", "pass", "", "1"),
        ("given.size = 2  # library-state", "pass", "", "1"),
        ("pass", "settings.cfg.size = 2  # library-state", "", "1"),
    ],
)
def test_a_model_s_code_is_put_off_only_where_nothing_is_lost(project, in_init, in_forward, mark, sent):
    files = {"net.py": MODEL.format(in_init, in_forward), "settings.py": SETTINGS}
    project(files | {"train.py": USES_MODEL.format(mark, sent)})


def test_a_constructor_that_is_answered_from_memory_still_tells_its_arguments_apart(project):
    sets = "class Data:\n    def __init__(self, step): self.step = step"
    train = "from sets import Data\ndef make():\n    unsent = [Data(abs), Data(abs), Data(abs), Data(lambda: 0)]\n"
    project({"sets.py": sets, "train.py": train + "    return Data(lambda: 1)" + LAMBDA + TRAIN})


MUTATED_BY_A_FAMILIAR_CALL = {
    "stores a function": """
        class Data: pass
        def prepare(data): data.step = lambda x: x  # unpicklable-lambda
        def make():
            sets = Data(), Data(), Data(), Data()
            prepare(sets[0]), prepare(sets[1]), prepare(sets[2]), prepare(sets[3])
            return sets[3]
    """,
    "gives its argument back": """
        def checked(steps): return steps
        def make():
            steps = []
            checked([]), checked([]), checked([])
            checked(steps).append(lambda x: x)  # unpicklable-lambda
            return steps
    """,
}


@pytest.mark.parametrize("sets", MUTATED_BY_A_FAMILIAR_CALL.values(), ids=MUTATED_BY_A_FAMILIAR_CALL)
def test_a_call_that_is_made_often_still_reaches_its_own_argument(project, sets):
    project({"sets.py": sets, "train.py": "from sets import make" + TRAIN})


def test_a_loose_file_does_not_bring_in_the_projects_that_lie_beside_it(tmp_path):
    loader = "import importlib, sys\nif __name__ == '__main__':\n    importlib.import_module(sys.argv[1])"
    files = {
        "mine.py": "",
        "runner.py": loader,
        "other/main.py": loader,
        "clone/setup.py": "",
        "clone/a.py": "import mine",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    [project] = projects_of([tmp_path / "mine.py"])
    assert sorted(file.name for file in plan(project).entry_points) == ["mine.py", "runner.py"]
