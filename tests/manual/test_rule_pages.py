"""The pages about rules and errors keep up with the rules."""

import json

import pytest

from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.documents.read import read_notebook
from tests import harness, rules_page


def test_the_page_of_rules_is_current():
    assert rules_page.PAGE.read_text("utf-8") == rules_page.page(), "run `python -m tests.rules_page`"


def test_every_message_leads_to_a_cure():
    page = (harness.ROOT / "docs" / "errors.md").read_text("utf-8")
    assert [error for rule in RULES.values() for error in rule.errors if error not in page] == []


@pytest.mark.parametrize("name", sorted(RULES.keys() - {"fails-on-load", "unresolved-import"}))
def test_each_example_has_its_fault(name):
    document = read_notebook(harness.notebook([RULES[name].example]), "example.ipynb")
    assert name in {finding.rule for finding in unsuppressed(check_document(document), document)}


def test_the_example_that_fails_on_load(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run("%load_ext jupyter_spawnsafe")
        kernel.run(RULES["fails-on-load"].example)
        report = kernel.run("%spawncheck error --verify --timeout 200 --format json").printed
    rules = [finding["rule"] for finding in json.loads(report)["findings"]]
    assert rules.count("fails-on-load") == 1
