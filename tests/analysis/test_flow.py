"""How values travel to a worker, and how they only seem to."""

import pytest

from tests.analysis.marked import assert_marked, findings

SEND = "from torch.utils.data import DataLoader\ndef send(data): return list(DataLoader(data, num_workers=2))\n"
FLOWS = {
    "two calls of a deep factory": """
import lib
def a(f): return lib.Data(transform=f)
def b(f): return a(f)
def c(f): return b(f)
train, valid = c(lambda x: 1), c(
    lambda x: 2)  # lambda
send(valid)""",
    "appended to a library's list": """
import lib
data = lib.Data()
data.transform.steps.append(lambda x: x)  # lambda
send(data)""",
    "changed after it was lost in a crowd": """
import lib
first = lib.Data()
crowd = [first][:]
for _ in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10):
    crowd.append(lib.Data())
first.transform = lambda x: x  # lambda
send(crowd)""",
    "split but not indexed": """
import lib, torch
whole = lib.Data(lambda x: x)  # lambda
other = lib.Data(lambda x: x)
part, _ = torch.utils.data.random_split(whole, [1, 1])
send([part, other[0], len(other), other.classes])""",
    "lazy and eager map": """
from datasets import load_dataset
send(load_dataset("a").map(lambda x: x))
send(load_dataset("a", streaming=True).map(lambda x: x))  # lambda
send(load_dataset("a").with_transform(lambda x: x))  # lambda""",
    "hook of a framework": """
import lightning, lib
class Data(lightning.LightningDataModule):
    def __init__(self, workers):
        self.save_hyperparameters()
    def setup(self, stage):
        self.train = lib.Data(lambda x: x)  # lambda
        self.test = lib.Data(lambda x: x)
    def train_dataloader(self):
        return DataLoader(self.train, num_workers=self.hparams.workers)
    def test_dataloader(self):
        return DataLoader(self.test)
lightning.Trainer().fit(model, Data(2))""",
    "dead branch": """
augment = False
steps = [abs]
if augment:
    steps.append(lambda x: x)
send(steps)""",
    "flag that a loop flips": """
steps, epoch = [], 0
while more():
    if epoch == 7:
        steps.append(lambda x: x)  # lambda
    epoch += 1
send(steps)""",
    "early return": """
class Data:
    def __init__(self, keep):
        self.f = lambda x: x  # lambda
        if keep:
            return
        self.f = None
send(Data(unknown()))""",
    "recursion": """
def nest(depth):
    return [nest(depth - 1)] if depth else (lambda: 0)  # lambda
send(nest(40))""",
    "match": """
match unknown():
    case {"kind": kind}:
        data = [lambda: kind]  # lambda
    case _:
        data = []
send(data)""",
    "streams that a library reads": """
import collections, json
with open("a") as file:
    send([json.load(file), collections.Counter(x for x in file), list({}.keys())])""",
    "refused objects": """
import math, numpy, pathlib, zipfile
class Data:
    def __init__(self):
        self.math = math  # object
        self.zip = zipfile.ZipFile("a")  # object
        self.arrays = numpy.load("a.npz")  # object
        self.files = pathlib.Path(".").glob("*")  # object
send(Data())""",
    "queue as a task": """
import multiprocessing
queue = multiprocessing.Queue()  # object
lock = multiprocessing.Lock()
multiprocessing.Pool(2, print, (lock,)).map(print, [queue])""",
    "function that nothing calls": """
def later():
    return DataLoader([lambda: 0], num_workers=4)  # lambda""",
}


@pytest.mark.parametrize("code", FLOWS.values(), ids=FLOWS)
def test_flow(code):
    assert_marked(SEND + code)


def test_a_module_beside_the_notebook_is_followed(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "__init__.py").write_text("from .steps import make\n")
    (tmp_path / "tools" / "steps.py").write_text("def make():\n    return [lambda x: x]\n")
    [finding] = [f for f in findings(SEND + "import tools\nsend(tools.make())", folder=tmp_path) if "lambda" in f.rule]
    assert (finding.path, finding.cell, finding.line) == (str(tmp_path / "tools" / "steps.py"), None, 2)
    assert "`tools.steps`" in finding.message


def test_a_module_that_does_not_parse_is_reported(tmp_path):
    (tmp_path / "broken.py").write_text("def (")
    assert_marked("import broken  # incomplete-analysis", prefix="", folder=tmp_path)


def test_calls_that_double_at_each_level_are_followed_to_the_end():
    levels = [f"def f{n}(x): return [f{n - 1}(x), f{n - 1}(x)]" for n in range(1, 26)]
    found = assert_marked("\n".join([SEND, "def f0(x): return x", *levels, "send(f25(lambda: 0))  # lambda"]))
    assert "incomplete-analysis" not in {finding.rule for finding in found}


def test_a_spent_budget_is_reported_once_and_the_next_statement_is_still_read(monkeypatch):
    monkeypatch.setattr("jupyter_spawnsafe.analysis.interpreter.machine.STEPS_PER_STATEMENT", 60)
    code = SEND + f"def f(): return [{'abs(1), ' * 40}]\n[f(), f(), f()]\nsend([lambda: 0])  # lambda"
    assert [f.line for f in assert_marked(code) if f.rule == "incomplete-analysis"] == [4]


def test_data_that_piles_up_in_nested_loops_stays_within_the_budget():
    code = """
def merge(rows):
    for key in rows:
        row = rows[key]
        while len(row) > 1:
            row = row[:1] + [row[0] + row[1]] + row[2:] if row[0] else row
        rows[key] = row
    return rows
rows = {word: [c for c in word] for word in open("a").read().split()}
while rows:
    rows = merge(merge(merge(rows)))"""
    assert findings(code) == []
