"""Small notebooks that the tests of the front ends share."""

import json

from tests.harness import Markdown

FAULTY = [
    Markdown("# Doubling"),
    "from multiprocessing import Process",
    "worker = Process(target=lambda: print(21 * 2, flush=True))\nworker.start()\nworker.join()",
]
"""Prints 42 under fork. Its lambda is in cell 3, line 1."""

CLEAN = ["print(sum(range(5)))"]

NEEDS_REDUCERS = [
    "from multiprocessing import Pool\n\ndef look_up(name):\n    return globals()[name]",
    "answer = sum(range(4))\nwith Pool(1) as pool:\n    print(pool.map(look_up, ['answer']))",
]
"""Prints [6] under fork."""


def places(result, rule="unpicklable-lambda"):
    """Where a JSON report has findings of one rule."""
    findings = json.loads(result.out)["findings"]
    return [(f["path"].replace("\\", "/"), f["cell"], f["line"]) for f in findings if f["rule"] == rule]


def rules(result):
    return {finding["rule"] for finding in json.loads(result.out)["findings"]}
