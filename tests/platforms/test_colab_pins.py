"""Runs in the environment that `python tests/run.py platforms colab` makes."""

import json
import sys
from importlib import metadata

import pytest

from tests import harness

pytestmark = pytest.mark.core


def test_the_environment_has_colabs_versions():
    lines = (harness.TESTS / "platforms" / "colab.txt").read_text("utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    assert {name: metadata.version(name) for name in pins} == pins


def test_installing_us_installs_nothing_else(tmp_path):
    report = tmp_path / "report.json"
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--report", report, f"{harness.ROOT}[verify]"]
    harness.run(command, tmp_path).ok()
    planned = [entry["metadata"]["name"] for entry in json.loads(report.read_text("utf-8"))["install"]]
    assert planned == ["jupyter-spawnsafe"]
