"""A finding's route, identity and order."""

import copy
import json
import pickle
from dataclasses import asdict, replace

from jupyter_spawnsafe.checker.finding import KERNEL, Finding, Route, distinct, in_reading_order, route_of
from jupyter_spawnsafe.documents.document import Place

ROUTE = Route("DataLoader(dataset)", ["train_set.loader"], Place("a.ipynb", 6, 2), culprit="<lambda>")
FINDING = Finding("unpicklable-lambda", "error", "a.ipynb", 4, 7, 16, "message", "help", route=ROUTE)


def test_a_route_is_its_text_to_equality_and_json():
    text = "DataLoader(dataset) -> train_set.loader  (cell 6, line 2)"
    plain = replace(FINDING, route=text)
    assert (plain, hash(plain), repr(plain)) == (FINDING, hash(FINDING), repr(FINDING))
    assert json.loads(json.dumps(asdict(FINDING)))["route"] == text


def test_a_route_keeps_its_parts_when_it_is_copied():
    for twin in (copy.deepcopy(FINDING), pickle.loads(pickle.dumps(FINDING)), replace(FINDING, cell=5)):
        assert (twin.route, vars(route_of(twin))) == (ROUTE, vars(ROUTE))


def test_a_fault_is_reported_once_and_as_an_error_if_it_ever_is_one():
    warning = replace(FINDING, severity="warning", message="other words")
    elsewhere = replace(FINDING, column=30)
    assert distinct([warning, elsewhere, FINDING, replace(FINDING, path="./a.ipynb")]) == [FINDING, elsewhere]


def test_faults_without_a_place_differ_by_their_culprit_and_the_shape_of_their_route():
    def unplaced(path, culprit):
        return Finding(
            "unpicklable-object", "error", KERNEL, None, None, None, "", "", route=Route("", [path], culprit=culprit)
        )

    kept = [unplaced("rows[0]", "lock"), unplaced("rows[1]", "generator"), unplaced("rows[2].guard", "lock")]
    assert distinct([*kept, unplaced("rows[3]", "lock")]) == kept


def test_cells_come_before_the_script_and_the_script_before_its_modules():
    places = [("z.ipynb", 2, 9), ("z.ipynb", 10, 1), ("main.py", None, 5), ("a.py", None, 1), ("b.py", None, 1)]
    findings = [replace(FINDING, path=path, cell=cell, line=line) for path, cell, line in places]
    assert in_reading_order(reversed(findings), "main.py") == findings
