"""A loader that no variable holds is checked through its arguments; one that cannot be read is reported."""

import multiprocessing.pool

import pytest

from jupyter_spawnsafe.checker.live.given_objects import check
from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.checker.live.source_index import SourceIndex
from jupyter_spawnsafe.checker.live.unkept import unkept_loaders
from jupyter_spawnsafe.documents.document import Cell

LOADER = type("DataLoader", (), {"__module__": "torch.utils.data.dataloader"})


@pytest.mark.parametrize(
    ("code", "sent"),
    [
        ("for batch in DataLoader(rows, num_workers=2): pass", ["rows"]),
        ("first = next(iter(DataLoader(rows, num_workers=count, collate_fn=join)))", ["rows", "join"]),
        ("list(DataLoader(rows))", []),
        ("list(DataLoader(rows, num_workers=2, multiprocessing_context='fork'))", []),
        ("list(DataLoader(rows, num_workers=2))\nrows = []", []),
        ("loader = DataLoader(rows, num_workers=2)", []),
    ],
)
def test_what_an_unkept_loader_was_given(code, sent):
    namespace = {"DataLoader": LOADER, "rows": [1], "count": 1, "join": list}
    found = unkept_loaders(SourceIndex(History((Cell(1, "code", code),))), namespace)
    assert [payload.path for payloads in found.values() for payload in payloads] == sent


def test_a_moved_private_name_is_not_taken_for_nothing():
    pool = multiprocessing.pool.Pool.__new__(multiprocessing.pool.Pool)
    pool._state = "CLOSE"
    assert {finding.rule for finding in check(pool).findings} == {"incomplete-analysis"}
