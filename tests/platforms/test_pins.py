"""Runs in the environments that `python tests/run.py platforms colab` and `oldest` make."""

import json
import os
import sys
from importlib import metadata
from pathlib import Path

import pytest

from tests import harness
from tests.platforms.pins import read_pins

pytestmark = pytest.mark.core


def test_the_environment_has_the_pinned_versions():
    pins = read_pins(Path(os.environ["SPAWNSAFE_TEST_PINS"]))
    assert {name: metadata.version(name).removesuffix("+cpu") for name in pins} == pins


def test_installing_us_installs_nothing_else(tmp_path):
    report = tmp_path / "report.json"
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--report", report, f"{harness.ROOT}[verify]"]
    harness.run(command, tmp_path).ok()
    planned = [entry["metadata"]["name"] for entry in json.loads(report.read_text("utf-8"))["install"]]
    assert planned == ["jupyter-spawnsafe"]
