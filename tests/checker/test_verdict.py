"""A report leads with what cures its findings, folds those with one remedy, and advises nothing that is on."""

import json
import pickle
import threading

from jupyter_spawnsafe import check
from jupyter_spawnsafe.checker.render import render_json
from jupyter_spawnsafe.checker.report import Report, with_reducers_on
from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.documents.document import Cell, Document

START = "import threading\nfrom multiprocessing import Process\n"
GENERATOR = "Process(target=print, args=((n for n in [1]),)).start()"
LOCK = "Process(target=print, args=(threading.Lock(),)).start()"


def report(*lines, kind="notebook"):
    document = Document("n", kind, (Cell(1 if kind == "notebook" else None, "code", START + "\n".join(lines)),))
    return Report(tuple(check_document(document)), "1 file")


def lambdas(count):
    return [f"Process(target=lambda: {number}).start()" for number in range(count)]


def verdict(report):
    return report.text().split("\n")[0]


def test_the_verdict_counts_each_cure_and_places_the_rest():
    mixed = report(*lambdas(2), LOCK, GENERATOR)
    assert verdict(mixed) == (
        "Of 5 findings, `%spawnsafe on` or an export cures 3; an export cures 1; 1 needs a person: n:cell 1:6:29."
    )
    assert mixed._repr_html_().index("Of 5 findings") < mixed._repr_html_().index("unpicklable-lambda")


def test_one_finding_and_none():
    assert verdict(report("%spawnsafe on", GENERATOR)) == "This finding needs a person."
    assert verdict(report("print(1)")).startswith("Found nothing")


def test_a_script_is_not_advised_a_magic():
    text = report(*lambdas(1), kind="script").text()
    assert text.startswith("`jupyter spawnsafe run` cures both findings.")
    assert "%spawnsafe" not in text


def test_many_with_one_remedy_are_folded_and_each_keeps_its_place_and_path():
    many = report(*lambdas(18), GENERATOR)
    text = many.text()
    assert text.count("make it a top-level function") == 1 and "the same goes for 17 more" in text
    assert all(f"n:cell 1:{line}:16: unpicklable-lambda" in text for line in range(3, 21))
    assert text.count("path: ") == 19
    assert "make it in the worker" in text
    assert many._repr_html_().count("<details") == 1
    assert len(json.loads(render_json(many))["findings"]) == 20


def test_a_few_are_shown_in_full():
    assert report(*lambdas(5)).text().count("make it a top-level function") == 5


def test_the_reducers_are_not_advised_where_they_are_on():
    text = with_reducers_on(report(*lambdas(1), LOCK, GENERATOR)).text()
    assert "the reducers, which are on, cure 2" in text
    assert "%spawnsafe on" not in text


def test_the_cure_survives_the_way_back_from_a_parallel_check():
    original = report(*lambdas(1), GENERATOR)
    assert pickle.loads(pickle.dumps(original)).text() == original.text()


def test_a_live_object_is_counted_by_what_the_reducers_send():
    live = check([threading.Lock(), (n for n in [1])])
    assert verdict(live).startswith("Of 2 findings, `%spawnsafe on` or an export cures 1; 1 needs a person")
    assert [type(finding.help) for finding in live] == [str, str]
