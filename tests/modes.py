"""The ways to run a case, and what must hold in each. docs/testing.md has them as a table."""

import contextlib
import functools
import gc
import io
import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests import harness

NOTEBOOK = "moved.ipynb"
SCRIPT = "moved.py"


def live(case, folder, method, option):
    """Run the cells in a kernel with the reducers on."""
    switch = harness.ENABLE
    if option == "preload":
        switch += " --preload"
    with harness.kernel(folder, env=case.machine(method)) as kernel:
        kernel.run(switch)
        outputs = _run_until_error(kernel, case.code)
    warnings = "".join(output.stderr for output in outputs)
    last = outputs[-1]
    if not last.error:
        _assert_right_or_told(case, _printed(outputs), told=warnings)
    elif case.header["expect"] == "reportable":
        assert case.header["names"] in warnings + last.shown
    else:
        assert case.header["expect"] == "unfixable", last.traceback
        assert case.header["names"] in last.shown


def export(case, folder, method, strategy, *, then_import, seconds):
    """Export the notebook, and run the script on a machine without Jupyter."""
    from nbconvert import get_exporter
    from nbconvert.utils.exceptions import ConversionException

    promised_standalone = "standalone" in case.header and strategy != "cloudpickle"
    notebook = harness.write_notebook(folder / NOTEBOOK, case.cells)
    try:
        text, _ = get_exporter("spawnsafe")(strategy=strategy).from_filename(str(notebook))
    except ConversionException as refusal:
        assert strategy == "hoist" and not promised_standalone, refusal
        assert re.search(r"\bcell \d", str(refusal))
        return
    notebook.unlink()
    (folder / SCRIPT).write_text(text, "utf-8")

    hidden = []
    # Large libraries probe for these with `find_spec`, which raises for a hidden package.
    if "needs" not in case.header:
        hidden += ["IPython", "nbconvert", "nbformat"]
    if re.search(r"^\s*(from|import) (jupyter_spawnsafe|cloudpickle)\b", text, re.M):
        assert not promised_standalone and strategy != "hoist", text
    else:
        hidden.append("jupyter_spawnsafe")
    env = case.machine(method, hidden)

    result = harness.run([sys.executable, SCRIPT], folder, env, seconds=seconds)
    told = result.err + _left_for_you(text)
    if result.status and case.header["expect"] == "unfixable":
        return
    if result.status and case.header["expect"] == "reportable":
        assert case.header["names"] in told
        return
    _assert_right_or_told(case, harness.tidy(result.ok()), told, context=text)
    if then_import:
        assert harness.run([sys.executable, "-c", "import moved"], folder, env).ok() == ""


def check(case, folder, where):
    """Compare the command line's findings with the marked lines."""
    findings = _static_findings(case, folder, where)
    _assert_culprits(case, findings, positions=range(1, len(case.cells) + 1))


def magic(case):
    """Compare the findings of `%spawncheck`, after a run under fork, with the marked lines."""
    findings = _under_fork(case).findings
    # A kernel counts only the cells that it runs.
    positions = [number for number, cell in enumerate(case.cells, 1) if not isinstance(cell, harness.Markdown)]
    _assert_culprits(case, findings, positions)
    if "route" in case.header:
        assert any(case.header["route"] in finding["route"] for finding in findings), findings


def script(case, folder, method):
    """Run the cells as one unguarded script that calls `enable()`: the reducers, without the cost of a kernel."""
    record = case.record.read_text("utf-8").splitlines()
    assert record
    if harness.FORK_IS_SAFE:
        without_us = _run_as_script(case, folder / "bare", "fork", first_lines=[])
        assert without_us.ok().splitlines() == record
    result = _run_as_script(
        case, folder / "reducers", method, ["import jupyter_spawnsafe", "jupyter_spawnsafe.enable()"]
    )
    assert result.ok().splitlines() == record, result.err
    assert "SpawnSafeWarning" not in result.err


def bare(case, folder, method):
    """Run the cells in a kernel without the reducers: what the check reports must fail, and what it passes must run."""
    findings = _static_findings(case, folder, "inline")
    severities = {finding["severity"] for finding in findings if finding["breaks"] != "script"}
    with harness.kernel(folder, env=case.machine(method)) as kernel:
        outputs = _run_until_error(kernel, case.code)
    last = outputs[-1]
    if case.header["bare"] == "works":
        assert "error" not in severities
        assert not last.error, last.traceback
        assert _printed(outputs) == _expected(case)
    else:
        assert case.header["bare"] in f"{last.error}\n{last.traceback}"
        assert severities or case.header.get("breaks") == "script"


@dataclass(frozen=True)
class _Forked:
    """A run in a kernel under fork, and what `%spawncheck` found after it."""

    outputs: list[harness.Output]
    findings: list[dict]


@functools.cache
def _under_fork(case):
    # No kernel can run Lightning's `ddp_spawn`. `ddp_notebook` is the same strategy with fork.
    cells = [cell.replace('"ddp_spawn"', '"ddp_notebook"') for cell in case.code]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        harness.kernel(Path(folder), env=case.machine("fork")) as kernel,
    ):
        outputs = [kernel.attempt(cell) for cell in cells]
        if cells != case.code:
            assert kernel.attempt(case.code[-1]).error
        kernel.run("%load_ext jupyter_spawnsafe")
        report = kernel.run("%spawncheck --format json").printed
    return _Forked(outputs, json.loads(report)["findings"])


def _expected(case):
    if case.header.get("fork") != "unrecorded":
        return case.expected
    outputs = _under_fork(case).outputs
    assert [output.traceback for output in outputs if output.error] == []
    assert _printed(outputs)
    return _printed(outputs)


def _assert_right_or_told(case, printed, told, context=""):
    """Only a reportable case may print something else than fork does, and only if the user was told the cause."""
    if case.header["expect"] == "reportable" and case.header["names"] in told:
        return
    assert printed == _expected(case), f"{told}\n{context}"


def _assert_culprits(case, findings, positions):
    """`positions` gives the place in the notebook of the cells that the findings call 1, 2, ..."""
    unpicklable = [finding for finding in findings if finding["rule"].startswith("unpicklable-")]
    position = dict(enumerate(positions, 1))
    blamed = {(position.get(finding["cell"]), finding["line"]) for finding in unpicklable if finding["cell"]}
    modules = {number for number, cell in enumerate(case.cells, 1) if cell.startswith("%%writefile")}
    in_notebook = {(cell, line) for cell, line in blamed if cell not in modules}
    assert in_notebook - case.optional == case.culprits, findings
    if case.header.get("culprits") == "exact":
        assert len(unpicklable) == len(case.culprits), findings
    if case.header["expect"] == "safe":
        assert [finding for finding in findings if finding["severity"] == "error"] == []
    else:
        assert findings


def _static_findings(case, folder, where):
    harness.write_notebook(folder / NOTEBOOK, case.cells)
    arguments = ["check", "--format", "json", NOTEBOOK]
    if where == "process":
        result = harness.spawnsafe(*arguments, folder=folder)
    else:
        result = _command_in_this_process(arguments, folder)
    assert result.status in (0, 1), result.err
    findings = json.loads(result.out)["findings"]
    assert result.status == any(finding["severity"] == "error" for finding in findings)
    return findings


def _command_in_this_process(arguments, folder):
    from jupyter_spawnsafe.frontends.cli import main

    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.ExitStack() as undo:
        undo.callback(gc.set_threshold, *gc.get_threshold())  # The command tunes the collector.
        undo.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(arguments)
    return harness.Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def _run_as_script(case, folder, method, first_lines):
    folder.mkdir()
    (folder / SCRIPT).write_text("\n".join([*first_lines, *case.code, ""]), "utf-8")
    return harness.run([sys.executable, SCRIPT], folder, case.machine(method))


def _run_until_error(kernel, cells):
    outputs = []
    for cell in cells:
        outputs.append(kernel.attempt(cell))
        if outputs[-1].error:
            break
    return outputs


def _printed(outputs):
    return harness.tidy("".join(output.printed for output in outputs))


def _left_for_you(script_text):
    """The part of a script's header that lists what the export did not cure."""
    return "".join(re.findall(r"^# Left for you:\n(?:#.*\n)*", script_text, re.M))
