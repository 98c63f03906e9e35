"""Runs CPython's own multiprocessing suites with the reducers off and on, and fails on any unexplained difference.

python tests/run.py cpython [PYTHON]

It needs an interpreter that has its tests: python.org's, or Debian's with the package libpython3.11-testsuite.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
SUITES = ("test_multiprocessing_spawn", "test_concurrent_futures")
SECONDS = 1800

# The tests that must fail with the reducers on, by their last name, and why.
TOGETHER = "an executor starts all its workers at the first submit, as under fork, so that they see the same globals"
EXPLAINED = {
    "test_unpickleable_result": "its unpicklable result is a lambda, which now arrives",
    "test_queue_feeder_donot_stop_onexc": "`put` raises, where the feeder thread would drop the item",
    "test_idle_process_reuse_one": TOGETHER,
    "test_idle_process_reuse_multiple": TOGETHER,
    "test_processes_terminate": TOGETHER,
}


def find_python(candidates):
    probe = f"import importlib.util as u, sys; sys.exit(not all(u.find_spec('test.' + s) for s in {SUITES}))"
    for python in candidates:
        if Path(python).exists() and subprocess.run([python, "-c", probe], capture_output=True).returncode == 0:
            return python
    sys.exit(f"None of {', '.join(candidates)} has CPython's tests.\n\n{__doc__}")


def run_all(python, folder):
    """They mostly sleep, so all four run at once."""
    environment = os.environ | {"PYTHONPATH": str(HERE.parent.parent)}
    running = {}
    try:
        for suite in SUITES:
            for reducers in ("off", "on"):
                with open(folder / f"{suite}-{reducers}.log", "w") as log:
                    command = [python, HERE / "drive.py", suite, reducers, f"{suite}-{reducers}.json"]
                    running[suite, reducers] = subprocess.Popen(
                        command, cwd=folder, env=environment, stdout=log, stderr=log
                    )
        for process in running.values():
            process.wait(SECONDS)
    finally:
        for process in running.values():
            process.kill()
    return {key: json.loads((folder / "{}-{}.json".format(*key)).read_text("utf-8")) for key in running}


def main(arguments):
    python = find_python(arguments or [sys.executable, "/usr/bin/python3"])
    folder = Path(tempfile.mkdtemp(prefix="cpython-"))
    print(f"Testing {python}; the logs are in {folder}", flush=True)
    results, unexplained = run_all(python, folder), 0
    for suite in SUITES:
        off, on = results[suite, "off"], results[suite, "on"]
        print(f"{suite}: off {dict(Counter(off.values()))}, on {dict(Counter(on.values()))}")
        for test in sorted(off.keys() | on.keys()):
            if off.get(test) != on.get(test) and on.get(test) != "passed":
                reason = EXPLAINED.get(test.rpartition(".")[2])
                unexplained += reason is None
                print(f"  {test}: {off.get(test)} off, {on.get(test)} on: {reason or 'UNEXPLAINED'}")
    return 1 if unexplained else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
