"""The rules that are not about one unpicklable thing."""

import pytest

from jupyter_spawnsafe.checker.rules import RULES
from tests.analysis.marked import assert_marked, findings
from tests.export.scripts import export

NOT_STATIC = {"fails-on-load", "misspelt-ignore", "unresolved-import"}
SCRIPTS = {
    "clean": """
from multiprocessing import Pool
TABLE = dict(a=1)
def work(key): return TABLE[key]
if __name__ == "__main__":
    Pool().map(work, "a")""",
    "each unguarded statement": """
import multiprocessing as mp
def main(): mp.Pool()
mp.set_start_method("spawn")  # unguarded-start
main()  # unguarded-start
main()  # unguarded-start""",
    "loader made outside and used inside": """
from torch.utils.data import DataLoader
loader = DataLoader([1], num_workers=2)
if "__main__" == __name__:
    for batch in loader: pass""",
    "globals of the guard": """
from multiprocessing import Pool
seen, ready = [], None
def setup():
    global ready
    ready = True
def work(_):
    print(seen)  # computed-global
    print(size)  # computed-global
    print(ready)
if __name__ == "__main__":
    seen.append(1)
    size = ready = 3
    Pool(2, setup).map(work, [1])""",
    "defined in the guard": """
from multiprocessing import Pool
if __name__ == "__main__":
    def work(x): return x  # computed-global
    Pool().map(work, [1])""",
    "parent-only method": """
from torch.utils.data import DataLoader, Dataset
class Data(Dataset):
    def __getitem__(self, index): return index
    def plot(self): return model
if __name__ == "__main__":
    model, data = object(), Data()
    data.plot()
    list(DataLoader(data, num_workers=2))""",
    "state": """
import numpy as np, matplotlib
from multiprocessing import Pool
from torch.utils.data import DataLoader
def work(x): return np.random.rand()
np.set_printoptions(2)
if __name__ == "__main__":
    matplotlib.use("agg")
    np.random.seed(0)  # library-state
    Pool().map(work, [1])
    np.random.seed(1)
    list(DataLoader([1], collate_fn=work, num_workers=2))""",
}


@pytest.mark.parametrize("name", sorted(RULES.keys() - NOT_STATIC))
def test_the_example_of_a_rule_raises_it(name):
    assert name in {finding.rule for finding in findings(RULES[name].example)}


@pytest.mark.parametrize("code", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script(code):
    assert_marked(code, prefix="", kind="script")


def test_each_finding_says_where_it_breaks():
    code = "from multiprocessing import Pool\ndef work(f): return f\nPool().map(work, [lambda: 0])"
    assert {finding.rule: finding.breaks for finding in findings(code)} == {
        "notebook-definition": "kernel",
        "unguarded-start": "script",
        "unpicklable-lambda": "both",
    }


@pytest.mark.parametrize("strategy", ["hoist", "cloudpickle"])
def test_an_exported_script_is_clean(strategy):
    cell = "from multiprocessing import Pool\nsize = int(input())\nPool().map(lambda x: x * size, [1])"
    assert findings(cell)
    assert findings(export(cell, strategy=strategy).text, kind="script") == []


@pytest.mark.parametrize(
    ("head", "is_guard"),
    [
        ("if __name__ == '__main__' and os.cpu_count():", True),
        ("if os.cpu_count() and __name__ == '__main__':", True),
        ("if __name__ != '__main__': pass\nelse:", True),
        ("if __name__ == '__main__' or os.cpu_count():", False),
        ("if __name__ in ('__main__', '__mp_main__'):", False),
    ],
)
def test_a_guard_may_have_a_second_condition(head, is_guard):
    found = findings(f"import multiprocessing, os\n{head}\n    multiprocessing.Pool()", "script")
    assert [finding.rule for finding in found] == ([] if is_guard else ["unguarded-start"])
