"""Runs one of CPython's suites in this interpreter, and writes each test's outcome: drive.py SUITE on|off FILE."""

import json
import signal
import sys
import unittest
from pathlib import Path


class Outcomes(unittest.TextTestResult):
    def startTest(self, test):
        super().startTest(test)
        outcomes[test.id()] = "passed"


outcomes = {}

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it, and one test sends it.
    suite, reducers, report = sys.argv[1:]
    if reducers == "on":
        import jupyter_spawnsafe

        jupyter_spawnsafe.enable(preload=False)  # The suites take a spare for a process that a test has leaked.
    tests = unittest.defaultTestLoader.loadTestsFromName(f"test.{suite}")
    result = unittest.TextTestRunner(resultclass=Outcomes, verbosity=2).run(tests)
    for outcome, found in (("skipped", result.skipped), ("failed", result.failures + result.errors)):
        outcomes.update({getattr(test, "test_case", test).id(): outcome for test, _ in found})
    Path(report).write_text(json.dumps(outcomes), "utf-8")
