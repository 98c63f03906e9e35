"""What `verify` takes for noise, and what it does not. `|` stands between cells."""

import pytest

from jupyter_spawnsafe.runner.outputs import CellOutput, compare, screen_lines


def judge(runs, script, timed=False):
    first, *again = ([screen_lines(cell) for cell in run.split("|")] for run in runs)
    sections = [CellOutput(f"cell {number}", lines, timed) for number, lines in enumerate(first, 1)]
    for run in again:
        for section, lines in zip(sections, run, strict=True):
            section.learn(section.lines, lines)
    return compare(sections, screen_lines(script))


@pytest.mark.parametrize(
    ("runs", "script", "excused"),
    [
        (["a\n||b\n"], "a\r\nb  \n", []),
        (["10%\r100%\n"], "50%\r\x1b[1m100%\x1b[0m\n", []),
        (["Wall time: 1 ms\n|b\n"], "Wall time: 2.5 s\nb\n", ["cell 1"]),
        (["a\n|loss 0.3 at 1\n", "a\n|loss 0.4 at 1\n"], "a\nloss 0.9 at 1\n", ["cell 2"]),
        (["x [ 1 22] y\n", "x [33 44] y\n"], "x [ 5  6] y\n", ["cell 1"]),
        (["a\nb\nc\n", "b\na\nc\n"], "c\nb\na\n", ["cell 1"]),
        (["x\n|a\n|x\n|b\n", "x\nx\n|a\n||b\n"], "x\nx\nx\na\nx\nx\nb\n", ["cell 1", "cell 3"]),
        (["a\n|x\n", "a\n|"], "a\nx\nx\n", ["cell 2"]),
    ],
)
def test_noise(runs, script, excused):
    result = judge(runs, script)
    assert (result.difference, result.excused) == (None, excused)


@pytest.mark.parametrize(
    ("runs", "script", "difference"),
    [
        (["a\n|b\n"], "a\nc\n", ("cell 2", "b", "c")),
        (["a\n|b\n"], "a\n", ("cell 2", "b", None)),
        (["a\n"], "a\nb\n", ("cell 1", None, "b")),
        (["a\n||b\n"], "a\nmore\nb\n", ("cell 1 to cell 3", None, "more")),
        (["a  b\n"], "a b\n", ("cell 1", "a  b", "a b")),
        (["a\nb\n"], "b\na\n", ("cell 1", "a", "b")),
        (["loss 0.3 at 1\n", "loss 0.4 at 1\n"], "loss 0.9 at 2\n", ("cell 1", "loss 0.3 at 1", "loss 0.9 at 2")),
        (["a\nb\n", "b\na\n"], "a\nc\n", ("cell 1", "b", "c")),
        (["x\n|a\nb\n", "|a\nb\n"], "x\nx\na\nc\n", ("cell 2", "b", "c")),
        (["x\n|a\nb\n|x\n", "|a\nb\n|"], "a\nc\nx\n", ("cell 2", "b", "c")),
        (["took 0.1 s\n"], "took 2.0 s\n", ("cell 1", "took 0.1 s", "took 2.0 s")),
    ],
)
def test_differences(runs, script, difference):
    found = judge(runs, script).difference
    assert (found.where, found.expected, found.found) == difference


@pytest.mark.parametrize("line", ["loss 0.5 in {}s", "loss 0.5, time: {}", "loss 0.5 ({} images/s)", "0.5 {} seconds"])
def test_a_notebook_that_reads_a_clock_may_print_any_duration(line):
    assert judge([line.format(0.1)], line.format(2.3), timed=True).difference is None
    assert judge([line.format(0.1)], line.format(2.3).replace("0.5", "0.6"), timed=True).difference
