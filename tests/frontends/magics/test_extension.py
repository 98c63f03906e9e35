"""The magics' options, output, completion and loading, in real kernels."""

import re

from tests import harness


def test_a_clean_result_is_one_line_in_html_and_text(spawning):
    spawning.run("x = {'a b': 1}", "y = 2")
    (bundle,) = spawning.run("%spawncheck").displays
    assert bundle["text/plain"] == "Found nothing that breaks under spawn in 2 cells."
    assert "2 cells" in bundle["text/html"]
    printed = spawning.run("%spawncheck x['a b'] --format text {y: '$y'}, y - 1  # why not").printed
    assert printed == "Found nothing that breaks under spawn in `x['a b']`, `{y: '$y'}` and `y - 1`.\n"


def test_mistakes_get_one_clear_message(spawning):
    for line, message in {
        "%spawncheck nothing": "`nothing` raised NameError",
        "%spawncheck a[": "`a[` is not a Python expression",
        "%spawncheck --format yaml": "invalid choice",
        "%spawncheck --verify --timeout 0": "not a number of seconds",
        "%spawncheck --verfy": "--verfy",
        "%spawnsafe of": "invalid choice",
        "%spawnsafe on --exclude a-b": "not the name of a global",
        "%spawnsafe export": "PATH",
    }.items():
        assert message in spawning.kernel.attempt(line).shown
    assert "--watch" in spawning.run("%spawncheck --help").printed
    assert "--preload" in spawning.run("%spawnsafe on --help").printed


def test_loading_changes_nothing_and_unloading_undoes_all(tmp_path):
    state = "print(mp.Process.start, mp.reduction.ForkingPickler.dumps.__func__, get_ipython().events.callbacks)"
    with harness.kernel(tmp_path) as kernel:
        before = kernel.run(f"import multiprocessing as mp, multiprocessing.reduction, sys\n{state}").printed
        for _ in range(2):
            assert kernel.run(f"%load_ext jupyter_spawnsafe\n{state}").printed == before
            kernel.run("%reload_ext jupyter_spawnsafe\n%spawnsafe on\n%spawncheck --watch on")
            assert kernel.run(state).printed != before
            kernel.run("%unload_ext jupyter_spawnsafe")
            assert kernel.run(state).printed == before
            assert "not found" in kernel.attempt("%spawncheck").shown
        kernel.run("assert 'torch' not in sys.modules")


def test_completion(spawning):
    def completed(line):
        reply = spawning.kernel.client.complete(line, reply=True, timeout=harness.SECONDS)["content"]
        return {line[: reply["cursor_start"]] + match for match in reply["matches"]}

    spawning.run("train_loader = 1")
    assert completed("%spawn") >= {"%spawncheck", "%spawnsafe"}
    assert completed("%spawnsafe o") >= {"%spawnsafe on", "%spawnsafe off"}
    assert completed("%spawnsafe on --pre") == {"%spawnsafe on --preload"}
    assert completed("%spawncheck --ver") == {"%spawncheck --verify"}
    assert completed("%spawncheck --watch ") >= {"%spawncheck --watch on", "%spawncheck --watch off"}
    assert "%spawncheck train_loader" in completed("%spawncheck train_l")
    assert completed("%spawnsafe export a.py --strategy h") >= {"%spawnsafe export a.py --strategy hoist"}
    assert "%spawnsafe on --exclude train_loader" in completed("%spawnsafe on --exclude train_l")


def test_every_option_that_help_lists_is_completed(spawning):
    for command in ("%spawncheck", "%spawnsafe on", "%spawnsafe off", "%spawnsafe export"):
        listed = set(re.findall(r"--[a-z-]+", spawning.run(f"{command} --help").printed))
        line = f"{command} --"
        reply = spawning.kernel.client.complete(line, reply=True, timeout=harness.SECONDS)["content"]
        assert {(line[: reply["cursor_start"]] + match).split()[-1] for match in reply["matches"]} >= listed != set()
