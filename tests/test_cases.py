"""Every notebook of tests/cases, through each way in: the reducers, the exporter, the command line and the magic."""

import json
import re
import sys

import pytest

from tests import harness

CASES = harness.cases()
CORE = {
    "first/dataset_folder",
    "first/global_placeholder_filled_later",
    "first/pool_function_in_main",
    "export/closure_nonlocal_counter",
    "export/global_identity_with_argument",
    "export/global_lock_value_queue",
    "export/lambda_loop_binding",
    "export/nested_workers",
    "export/redefined_function_both_used",
    "export/side_effect_once",
    "export/text_must_survive",
    "reports/generator_attribute",
    "reports/manager_register_lambda",
    "reports/open_file_attribute",
    "runtime/executor_workers_start_together",
    "runtime/lambda_on_live_pool",
    "runtime/pool_initializer_raises",
    "runtime/result_class_identity",
}
# The first variant of each mode runs on every case, the others on CORE unless --every-variant is given.
VARIANTS = {
    "live": [("spawn", "plain"), ("forkserver", "plain"), ("fork", "plain"), ("spawn", "preload")],
    "export": [("spawn", "auto"), ("forkserver", "auto"), ("spawn", "cloudpickle"), ("spawn", "hoist")],
    "check": [()],
    "magic": [("fork",)],
}


def marks(case):
    code = "\n".join(case.code)
    applies = {
        "core": case.name in CORE,
        "torch": re.search(r"^\s*(import|from) torch\b", code, re.M),
        "posix": re.search(r"^\s*(\w+ = )?!\w|^%%(bash|sh)\b", code, re.M),
    }
    return [getattr(pytest.mark, name) for name, wanted in applies.items() if wanted]


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames:
        return
    mode, every = metafunc.function.__name__.removeprefix("test_"), metafunc.config.getoption("--every-variant")
    runs = [
        pytest.param(case, *variant, id="-".join([case.name, *variant]), marks=marks(case))
        for case in CASES
        if mode not in case.header.get("skip", "").split()
        for variant in VARIANTS[mode][: None if every or case.name in CORE else 1]
        if not variant or variant[0] in harness.METHODS
    ]
    names = [name for name in ("case", "method", "option") if name in metafunc.fixturenames]
    metafunc.parametrize(names, runs)


def test_the_core_cases_exist():
    assert not CORE - {case.name for case in CASES}


def test_live(case, method, option, tmp_path):
    printed = ""
    with harness.kernel(tmp_path, env=case.machine(method)) as kernel:
        kernel.run(harness.ENABLE + (" --preload" if option == "preload" else ""))
        for cell in case.code:
            output = kernel.attempt(cell)
            if output.error:
                assert case.header["expect"] == "unfixable", output.traceback
                assert case.header["names"] in output.shown
                return
            printed += output.printed
    assert harness.tidy(printed) == case.expected


def test_export(case, method, option, tmp_path):
    from nbconvert import get_exporter
    from nbconvert.utils.exceptions import ConversionException

    promised_standalone = "standalone" in case.header and option != "cloudpickle"
    notebook = harness.write_notebook(tmp_path / "moved.ipynb", case.cells)
    try:
        text, _ = get_exporter("spawnsafe")(strategy=option).from_filename(str(notebook))
    except ConversionException as refusal:
        assert option == "hoist" and not promised_standalone, refusal
        assert re.search(r"\bcell \d", str(refusal))
        return
    notebook.unlink()
    (tmp_path / "moved.py").write_text(text, "utf-8")

    standalone = not re.search(r"^\s*(from|import) (jupyter_spawnsafe|cloudpickle)\b", text, re.M)
    assert standalone or not (promised_standalone or option == "hoist"), text
    env = case.machine(method, ["IPython", "nbconvert", "nbformat", *["jupyter_spawnsafe"] * standalone])
    result = harness.run([sys.executable, "moved.py"], tmp_path, env)
    if result.status and case.header["expect"] == "unfixable":
        return
    assert harness.tidy(result.ok()) == case.expected, text
    assert harness.run([sys.executable, "-c", "import moved"], tmp_path, env).ok() == ""


def test_check(case, tmp_path):
    notebook = harness.write_notebook(tmp_path / "moved.ipynb", case.cells)
    result = harness.spawnsafe("check", "--format", "json", notebook.name, folder=tmp_path)
    assert result.status in (0, 1), result.err
    findings = json.loads(result.out)["findings"]
    assert result.status == any(finding["severity"] == "error" for finding in findings)
    judge(case, findings, range(1, len(case.cells) + 1))


def test_magic(case, method, tmp_path):
    with harness.kernel(tmp_path, env=case.machine(method)) as kernel:
        for cell in case.code:
            kernel.attempt(cell)
        kernel.run("%load_ext jupyter_spawnsafe")
        findings = json.loads(kernel.run("%spawncheck --format json").printed)["findings"]
    judge(case, findings, [n for n, cell in enumerate(case.cells, 1) if not isinstance(cell, harness.Markdown)])


def judge(case, findings, positions):
    """`positions` gives the place in the notebook of the cells that the findings call 1, 2, ..."""
    position = dict(enumerate(positions, 1))
    modules = {number for number, cell in enumerate(case.cells, 1) if cell.startswith("%%writefile")}
    blamed = {
        (position.get(finding["cell"]), finding["line"])
        for finding in findings
        if finding["rule"].startswith("unpicklable-") and finding["cell"]
    }
    assert {place for place in blamed if place[0] not in modules} - case.optional == case.culprits, findings
    if case.header["expect"] == "safe":
        assert [finding for finding in findings if finding["severity"] == "error"] == []
    else:
        assert findings
