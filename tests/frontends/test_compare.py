"""What `verify` takes for noise, and what it does not."""

import collections
import datetime
import gzip
import io
import json
import os
import pickle
import struct
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from jupyter_spawnsafe.runner.compare.file_formats import read_value
from jupyter_spawnsafe.runner.compare.lines import compare_lines
from jupyter_spawnsafe.runner.compare.outcome import Tolerance
from jupyter_spawnsafe.runner.compare.values import ValueComparer
from jupyter_spawnsafe.runner.compare.volatile import Volatile, screen_lines
from jupyter_spawnsafe.runner.leaves import Store, flatten
from jupyter_spawnsafe.runner.written_files import is_ignored

TOLERANCE = Tolerance(1e-6, 1e-12)
CLOSE, FAR = 0.25 + 1e-7, 0.26


def judge(runs, script, timed=False, order="fixed"):
    found, *references = (Volatile(timed).steady(screen_lines(text)) for text in (script, *runs))
    return compare_lines(references, found, order, TOLERANCE)


@pytest.mark.parametrize(
    ("notebook", "script"),
    [
        ("a\nb\n", "a\r\n\nb  \n"),
        ("10%\r100%\n", "50%\r\x1b[1m100%\x1b[0m\n"),
        ("Wall time: 1 ms\nb\n", "b\n"),
        ("\rEpoch 0:  50%|##   | 1/2 [00:00<00:00, 9.1it/s, loss=3]loss 1\n", "loss 1\n3it [00:01,  2.0it/s]\n"),
        ("loss 0.30000001", "loss 0.3"),
        ("<Net object at 0x7f00aa11bb22> pid=17", "<Net object at 0x7f0000000001> pid=18"),
        ("<function <lambda> at 0x7f00aa11bb22>", "<function double at 0x7f00aa11bb33>"),
        ("ForkPoolWorker-1 __main__", "SpawnPoolWorker-2 __mp_main__"),
        (f"{datetime.date.today()} 09:00:00,123 up", f"{datetime.date.today()} 09:01:07,456 up"),
    ],
)
def test_no_difference(notebook, script):
    outcome = judge([notebook], script)
    assert outcome.proved and not outcome.mismatch and not outcome.is_noisy


@pytest.mark.parametrize(
    ("runs", "script"),
    [
        (["a\nloss 0.3 at 1", "a\nloss 0.4 at 1"], "a\nloss 0.9 at 1"),
        (["x [ 1 22] y", "x [33 44] y"], "x [ 5  6] y"),
        (["a\nb\nc", "b\na\nc"], "c\nb\na"),
        (["x\na", "x\nx\na"], "x\nx\nx\na"),
        (["epoch 1: 0.5\nepoch 2: 0.9", "epoch 1: 0.6\nepoch 2: 0.9"], "epoch 1: 0.4\nepoch 2: 0.8"),
        (["saw cat\nsaw dog", "saw dog\nsaw dog"], "saw cat\nsaw cat"),
        (["text: a b .\nend", "text: c .\nend"], "text: d e f .\nend"),
    ],
)
def test_noise(runs, script):
    outcome = judge(runs, script)
    assert outcome.is_noisy and not outcome.mismatch


@pytest.mark.parametrize(
    ("runs", "script", "difference"),
    [
        (["a\nb"], "a\nc", ("b", "c")),
        (["a\nb"], "a", ("b", None)),
        (["a\nb"], "a\nmore\nb", (None, "more")),
        (["a  b"], "a b", ("a  b", "a b")),
        (["a\nb"], "b\na", ("a", "b")),
        (["100000001"], "100000002", ("100000001", "100000002")),
        (["loss 0.3 at 1", "loss 0.4 at 1"], "loss 0.9 at 2", ("loss 0.3 at 1", "loss 0.9 at 2")),
        (["loss 0.3", "loss 0.30000001"], "loss 0.9", ("loss 0.3", "loss 0.9")),
        (["a\nb", "b\na"], "a\nc", ("b", "c")),
        (["x\nloss 1", "loss 1"], "x\nx\nloss 2", ("loss 1", "loss 2")),
        (["abc\nyes", "xyz\nyes"], "pqr\nno", ("yes", "no")),
        (["took 0.1 s"], "took 2.0 s", ("took 0.1 s", "took 2.0 s")),
        (["2001-01-01 09:00:00"], "2001-01-01 09:00:01", ("2001-01-01 09:00:00", "2001-01-01 09:00:01")),
    ],
)
def test_differences(runs, script, difference):
    found = judge(runs, script).mismatch
    assert (found.expected, found.found) == difference


def test_lines_in_any_order_keep_their_steady_numbers():
    runs = ["901 gave 1\n902 gave 4", "912 gave 4\n911 gave 1"]
    assert not judge(runs, "7 gave 4\n7 gave 1", order="any").mismatch
    assert judge(runs, "7 gave 4\n7 gave 2", order="any").mismatch
    assert judge(runs, "7 gave 4\n7 gave 1\n7 gave 1", order="any").mismatch
    assert not judge(runs, "7 gave 4\n7 gave 1\nmore", order="contained").mismatch


@pytest.mark.parametrize(
    "line",
    ["loss 0.5 in {}s", "loss 0.5, time: {}", "loss 0.5 ({} images/s)", "0.5 {} seconds", "0.5 'train_runtime': '{}'"],
)
def test_a_notebook_that_reads_a_clock_may_print_any_duration(line):
    assert judge([line.format(0.1)], line.format(2.3), timed=True).mismatch is None
    assert judge([line.format(0.1)], line.format(2.3).replace("0.5", "0.6"), timed=True).mismatch


@pytest.fixture
def compare(tmp_path):
    """The last value is the export's."""
    store = Store(tmp_path)

    def call(*values):
        *references, found = (flatten(value, store) for value in values)
        return ValueComparer(store, TOLERANCE, Volatile(timed=True)).compare(references, found)

    return call


@dataclass
class Score:
    loss: float


def tensor(x, dtype="float32"):
    import torch

    return torch.tensor([1.0] * 2000 + [x] + [1.0] * 2000, dtype=getattr(torch, dtype))


def layer(x):
    import torch

    made = torch.nn.Linear(1, 1, bias=False)
    made.weight.data.fill_(x)
    return made


VALUES = {
    "number": lambda x: x,
    "nested": lambda x: {"a": [Score(x), float("nan")], 2: {"b", "c"}, "d": collections.OrderedDict(e=x)},
    "long list": lambda x: [0] * 5000 + [x],
    "array": lambda x: np.array([np.nan] * 2000 + [x] + [0] * 2000),
    "objects": lambda x: np.array(["a", x], dtype=object),
    "scalar": np.float32,
    "frame": lambda x: pd.DataFrame({"name": ["a"] * 201, "loss": [0] * 100 + [x] + [0] * 100}),
    "tensor": tensor,
    "model": layer,
}


def marked(kinds, *with_torch):
    return [pytest.param(kind, marks=[pytest.mark.torch] * (kind in with_torch)) for kind in kinds]


@pytest.mark.parametrize("kind", marked(VALUES, "tensor", "model"))
@pytest.mark.parametrize("is_pickled", [False, True])
def test_values_are_compared_in_full_with_the_tolerance(compare, kind, is_pickled):
    def make(x):
        if not is_pickled:
            return VALUES[kind](x)
        return read_value(checkpoint(VALUES[kind](x)) if kind in ("tensor", "model") else pickle.dumps(VALUES[kind](x)))

    same = compare(make(0.25), make(CLOSE))
    assert same.proved and not same.mismatch
    assert compare(make(0.25), make(FAR)).mismatch.found.startswith("0.2")


def test_only_the_parts_of_a_value_that_vary_are_left_out(compare):
    runs = [{"seeded": 1, "drawn": drawn, "train_runtime": 0.5} for drawn in (0.1, 0.2)]
    assert not compare(*runs, {"seeded": 1, "drawn": 9.0, "train_runtime": 3.5}).mismatch
    assert compare(*runs, {"seeded": 2, "drawn": 9.0, "train_runtime": 3.5}).mismatch.path == "['seeded']"


def test_another_order_is_told_from_other_items(compare):
    assert compare([(1, "a"), (2, "b")], [(2, "b"), (1, "a")]).mismatch.reordered
    assert not compare([(1, "a"), (2, "b")], [(2, "a"), (1, "b")]).mismatch.reordered


def test_odd_values_prove_nothing_and_break_nothing(compare):
    class Broken:
        def __repr__(self):
            raise RuntimeError

    cycle = [object(), Broken(), None]
    cycle.append(cycle)
    outcome = compare(cycle, cycle)
    assert outcome.is_partial and not outcome.proved and not outcome.mismatch


def written(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def checkpoint(value):
    import torch

    return written(lambda file: torch.save(value, file))


def safetensors(x):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + struct.pack("<f", x)


FILES = {
    "csv": lambda x: f"epoch,loss\n1,{x}\n".encode(),
    "json": lambda x: json.dumps({"loss": x}).encode(),
    "gzip": lambda x: gzip.compress(str(x).encode(), mtime=int(x * 1e9)),
    "npy": lambda x: written(lambda file: np.save(file, np.array([[1, x]]))),
    "npz": lambda x: written(lambda file: np.savez_compressed(file, a=[x], b={"loss": x})),
    "old pickle": lambda x: pickle.dumps([np.array([x]), {1}, b"\xff"], 2),
    "bfloat16": lambda x: checkpoint({"w": tensor(x, "bfloat16")}),
    "view": lambda x: checkpoint(tensor(x)[2000:2002] if x == 0.25 else tensor(x)[2000:2002].clone()),
    "safetensors": safetensors,
}


@pytest.mark.parametrize("kind", marked(FILES, "bfloat16", "view"))
def test_files_are_compared_by_value(compare, kind):
    expected, close, far = (read_value(FILES[kind](x)) for x in (0.25, CLOSE, FAR))
    assert not compare(expected, close).mismatch
    assert "0.2" in compare(expected, far).mismatch.found


@pytest.mark.torch
def test_reading_a_pickle_runs_none_of_it(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    array = written(lambda file: np.save(file, np.array([Maker()])))
    for data in (pickle.dumps(Maker()), checkpoint(Maker()), array):
        assert "mkdir" in repr(read_value(data))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "data", [b"\x80\x04broken", b"PK\x03\x04", b"\x93NUMPY", b"\xff\xfe", pickle.dumps(1) + b"more"]
)
def test_any_other_file_is_its_bytes(data):
    assert read_value(data) == data


@pytest.mark.parametrize(
    ("pattern", "matches"), [("*.log", True), ("runs", True), ("runs/", True), ("./out/runs", True), ("runs/*", False)]
)
def test_patterns_of_ignored_files(pattern, matches):
    assert is_ignored("out/runs/a.log", [pattern]) is matches
