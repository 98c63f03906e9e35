"""The day after: the notebook has changed, or the script has."""

import pytest

from jupyter_spawnsafe.documents.read import read_bytes
from jupyter_spawnsafe.export.script import export_document
from jupyter_spawnsafe.export.write.record import is_untouched, recorded_names
from jupyter_spawnsafe.translate.translator import translate
from tests import harness
from tests.export.scripts import document, export, printed

SAVES = "import pickle\ndef build():\n    return [{}]\npickle.dumps(build())"
ADD_1, ADD_2, TIMES_10 = "lambda x: x + 1", "lambda x: x + 2", "lambda x: x * 10"
SHOWS = """from multiprocessing import Process
SCALE = 2
def show():
    print(SCALE)
worker = Process(target=show)
worker.start()
worker.join()"""
FIRST_RELEASE = '''# /// script
# requires-python = ">=3.10"
# dependencies = [
#     "tqdm>=4",
# ]
# ///

# Exported by jupyter-spawnsafe from moved.ipynb.
#
# Left for you:
# - cell 1, line 2: not run: it needs root

import pickle


def write_file(path, text, append=False):
    """Do what %%writefile does."""
    open(path, "w").write(text)


def transform_value(x):
    return x + 1


def build():
    return [transform_value]


if __name__ == "__main__":
    pickle.dumps(build())
'''


def in_turn(*notebooks, earlier=None):
    """The last of several exports, each over the one before."""
    for code in notebooks:
        script = export_document(document([code]), earlier=earlier)
        earlier = script.text
    return script


def definitions(text):
    namespace = {"__name__": "moved"}
    exec(text, namespace)
    return namespace


def results(*lists, earlier=None):
    """What each generated function of the last export makes of 5."""
    text = in_turn(*map(SAVES.format, lists), earlier=earlier).text
    made = definitions(text)
    return {name: made[name](5) for name in recorded_names(text) if name in made}


def again(text, strategy="auto"):
    return export_document(read_bytes(text.encode(), "moved.py"), strategy)


def test_an_added_lambda_takes_no_name_from_another():
    assert results(f"{ADD_2}, {ADD_1}") == {"transform_value": 7, "build_transform_value": 6}
    assert results(ADD_1, f"{ADD_2}, {ADD_1}") == {"transform_value": 6, "build_transform_value": 7}


def test_a_name_is_never_given_to_other_code_and_comes_back_with_its_own():
    assert results(ADD_1, TIMES_10, ADD_2) == {"build_transform_value": 7}
    assert results(ADD_1, ADD_2, "", ADD_1) == {"transform_value": 6}


def test_the_names_of_the_first_release_are_kept():
    assert results(f"{ADD_2}, {ADD_1}", earlier=FIRST_RELEASE)["transform_value"] == 6
    assert "transform_value" not in results(ADD_2, earlier=FIRST_RELEASE)


def test_an_unchanged_notebook_gives_the_same_script_again():
    first, second = SAVES.format(ADD_1), SAVES.format(f"{ADD_2}, {ADD_1}")
    assert in_turn(first, second, second).text == in_turn(first, second).text


def test_lambdas_that_differ_only_in_the_lambdas_inside_them():
    code = "import pickle\nmakers = [{}]\npickle.dumps([makers, [make() for make in makers]])"
    one, two = f"lambda: {ADD_1}", f"lambda: {ADD_2}"
    assert definitions(in_turn(code.format(one), code.format(f"{two}, {one}")).text)["make_value"]()(5) == 6


def test_a_version_keeps_its_name_when_it_is_edited_or_another_comes_before_it():
    def notebook(*factors):
        step = "def score(x):\n    return x * {}\nPool().map(score, [1])\n"
        return "from multiprocessing import Pool\n" + "".join(map(step.format, factors))

    assert definitions(in_turn(notebook(1, 2), notebook(1, 3)).text)["score_v2"](1) == 3
    made = definitions(in_turn(notebook(1, 2), notebook(9, 1, 2)).text)
    assert [made[f"score_v{number}"](1) for number in (1, 2, 3)] == [1, 2, 9]
    assert "score_v1" not in definitions(in_turn(notebook(1, 2, 3), notebook(7, 3)).text)


def test_a_name_that_the_owner_takes_draws_a_warning():
    [warning] = in_turn(SAVES.format(ADD_1), "def transform_value(x):\n    return -x").warnings
    assert "`transform_value` stood for other code" in warning


def test_any_edit_is_noticed():
    text = export(SHOWS, '# checksum = "0123456789ab"').text
    assert is_untouched(text)
    for edited in (text + "\n", text.replace("= 2", "= 3"), text.replace("[]", '["a"]'), FIRST_RELEASE):
        assert not is_untouched(edited)


def test_an_edit_that_workers_would_miss_is_put_right(tmp_path):
    edited = export(SHOWS).text.replace("    worker = Process", "    SCALE = 10\n    worker = Process")
    script = again(edited)
    assert script.standalone and script.text.count("line_buffering") == script.text.count("Exported by") == 1
    assert printed(script, tmp_path) == "10"
    assert again(script.text + "# mine\n").text == script.text + "# mine\n"


def test_an_edit_can_need_the_reducers_and_is_named_by_its_line():
    edited = export(SHOWS).text.replace("    worker = Process", "    SCALE = open(__file__)\n    worker = Process")
    script = again(edited)
    number = edited.split("\n").index("    SCALE = open(__file__)") + 1
    assert not script.standalone and f"line {number}: " in script.warnings[0]


def test_an_import_that_workers_skipped_is_theirs_once_they_use_it():
    text = export("import numpy", SHOWS, "print(numpy.e)").text
    assert "\n    import numpy" in text
    assert "\nimport numpy" in again(text.replace("print(SCALE)", "print(numpy.e)")).text


def test_an_untouched_export_can_change_its_strategy():
    standalone = export(SHOWS).text
    with_reducers = again(standalone, "cloudpickle").text
    assert with_reducers.count("jupyter_spawnsafe.enable()") == 1
    assert "import jupyter_spawnsafe" not in again(with_reducers, "hoist").text


def test_a_script_of_the_first_release_is_known_and_keeps_its_header():
    assert [helper.name for helper in translate(read_bytes(FIRST_RELEASE.encode(), "a.py")).helpers] == ["write_file"]
    assert again(FIRST_RELEASE).text == FIRST_RELEASE
    text = again(f"{FIRST_RELEASE}print(1)\n").text
    assert text.endswith("\n    print(1)\n") and '"tqdm>=4"' in text and "\n# Left for you:\n# - cell 1, line 2" in text


@pytest.mark.parametrize(
    "name", ["cd_then_import", "tuple_constant_holding_list", "import_after_writefile_and_environ", "class_factory"]
)
def test_a_harmless_edit_needs_no_change(name):
    case = harness.Case.read(next((harness.TESTS / "cases").rglob(f"{name}.cells")))
    edited = export(*case.cells).text + "# mine\n"
    script = again(edited)
    assert (script.text, script.standalone) == (edited, True)
