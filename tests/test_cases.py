"""Runs the notebooks of tests/cases. This file chooses the runs; tests/modes.py says what must hold in each."""

import re
import sys
from collections import Counter
from importlib import metadata

import pytest

from tests import harness, modes

CASES = harness.cases()
CORE = {
    "closure_nonlocal_counter",
    "dataset_folder",
    "executor_workers_start_together",
    "generator_attribute",
    "global_identity_with_argument",
    "global_lock_value_queue",
    "global_placeholder_filled_later",
    "lambda_loop_binding",
    "lambda_on_live_pool",
    "manager_register_lambda",
    "nested_workers",
    "open_file_attribute",
    "pool_function_in_main",
    "pool_initializer_raises",
    "redefined_function_both_used",
    "result_class_identity",
    "side_effect_once",
    "text_must_survive",
}
# The first variant of a mode runs on every case, the others on CORE unless --every-variant is given.
VARIANTS = {
    "live": ["spawn-plain", "forkserver-plain", "fork-plain", "spawn-preload"],
    "export": ["spawn-auto", "forkserver-auto", "spawn-cloudpickle", "spawn-hoist"],
    "check": ["inline", "process"],
    "magic": ["fork"],
    "script": ["spawn", "forkserver", "fork"],
    "bare": ["spawn"],
}
# These apply to any case. `import` is the last step of `export`, and costs a process of its own.
COMMON_MODES = {"live", "export", "import", "check", "magic"}
HEADERS = {
    *("about", "source", "expect", "names", "standalone", "fork"),
    *("needs", "python", "system", "skip", "modes", "xfail"),
    *("bare", "breaks", "route", "culprits"),
}


def test_live(case, variant, tmp_path):
    modes.live(case, tmp_path, *variant.split("-"))


def test_export(case, variant, tmp_path, pytestconfig):
    then_import = "import" in chosen_modes(case, pytestconfig)
    seconds = harness.SECONDS
    if expected_failures(case, "export", variant):
        seconds = 20  # Some of these hang.
    modes.export(case, tmp_path, *variant.split("-"), then_import=then_import, seconds=seconds)


def test_check(case, variant, tmp_path):
    modes.check(case, tmp_path, variant)


def test_magic(case, variant):
    modes.magic(case)


def test_script(case, variant, tmp_path):
    modes.script(case, tmp_path, variant)


def test_bare(case, variant, tmp_path):
    modes.bare(case, tmp_path, variant)


def test_each_case_has_its_own_name():
    names = Counter(case.path.stem for case in CASES)
    assert [name for name, count in names.items() if count > 1] == []
    assert CORE - names.keys() == set()


def test_no_header_is_misspelt():
    """A wrong word would otherwise drop a run or an assertion in silence."""
    known_modes = COMMON_MODES | VARIANTS.keys()
    known_runs = {name for mode in VARIANTS for variant in VARIANTS[mode] for name in names_of_run(mode, variant)}
    for case in CASES:
        assert {key.split()[0] for key in case.header} <= HEADERS, case.name
        assert case.header["expect"] in ("fixable", "safe", "unfixable", "reportable"), case.name
        assert {*case.words("modes"), *case.words("skip")} <= known_modes, case.name
        assert case.known_failures.keys() <= known_runs, case.name
        assert all(case.known_failures.values()), case.name


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames:
        return
    mode = metafunc.function.__name__.removeprefix("test_")
    runs = []
    for case in CASES:
        for variant in chosen_variants(case, mode, metafunc.config):
            marks = [*labels(case), *skips(case, metafunc.config), *expected_failures(case, mode, variant)]
            runs.append(pytest.param(case, variant, id=f"{case.name}-{variant}", marks=marks))
    metafunc.parametrize(["case", "variant"], runs)


def chosen_modes(case, config):
    chosen = set(case.words("modes"))
    if not chosen or config.getoption("--every-variant"):
        chosen |= COMMON_MODES
    return chosen - set(case.words("skip"))


def chosen_variants(case, mode, config):
    if mode not in chosen_modes(case, config):
        return []
    variants = VARIANTS[mode]
    if case.path.stem not in CORE and not config.getoption("--every-variant"):
        variants = variants[:1]
    missing_methods = {"fork", "forkserver"} - set(harness.METHODS)
    if mode == "script" and not harness.FORK_IS_SAFE:
        missing_methods = {"fork", "forkserver"}
    return [variant for variant in variants if variant.split("-")[0] not in missing_methods]


def labels(case):
    """The marks by which `-m` selects."""
    code = "\n".join(case.code)
    uses_a_shell = re.search(r"^\s*(\w+ = )?!\w|^%%(bash|sh)\b", code, re.M)
    applies = {
        # The default suite's Python cannot run those of a newer one, so the core set of platforms does.
        "core": case.path.stem in CORE or case.path.parent.name == "python315",
        "torch": re.search(r"^\s*(from |import (.*, )?)torch\b", code, re.M),
        "posix": uses_a_shell or case.header.get("system") == "posix",
        "libraries": "needs" in case.header,
    }
    return [getattr(pytest.mark, name) for name, wanted in applies.items() if wanted]


def skips(case, config):
    """A mark for each thing that the case needs and this machine lacks."""
    missing = []
    if not config.getoption("--require-needs"):
        missing += [name for name in case.words("needs") if not is_installed(name)]
    oldest = case.header.get("python", "3.10")
    if sys.version_info < tuple(map(int, oldest.split("."))):
        missing.append(f"Python {oldest}")
    uses_dill = re.search(r"^(from|import) multiprocess\b", "\n".join(case.code), re.M)
    if uses_dill and not harness.dill_works():
        missing.append("a dill that works on this Python")
    if case.header.get("system") == "posix" and sys.platform == "win32":
        missing.append("POSIX")
    if case.header.get("fork") == "unrecorded" and "fork" not in harness.METHODS:
        missing.append("fork, which gives the expected output")
    return [pytest.mark.skip(reason=f"needs {name}") for name in missing]


def is_installed(distribution):
    return any(metadata.distributions(name=distribution))


def expected_failures(case, mode, variant):
    reasons = [reason for name, reason in case.known_failures.items() if name in names_of_run(mode, variant)]
    return [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True) for reason in reasons]


def names_of_run(mode, variant):
    """What an `xfail` header may call a run: `export`, `export-spawn`, `export-auto` or `export-spawn-auto`."""
    by_one_word = [f"{mode}-{word}" for word in variant.split("-")]
    return {mode, *by_one_word, f"{mode}-{variant}"}
