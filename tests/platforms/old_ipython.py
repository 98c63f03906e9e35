"""A pytest plugin for Colab's pins: skips what the released IPython 7.34 cannot run from Python 3.12 on."""

import pytest

IN_A_KERNEL = ("test_live", "test_magic", "test_prints_what_a_kernel_prints")
BROKEN = ("= !", "%load_ext autoreload")


def pytest_collection_modifyitems(items):
    for item in items:
        if getattr(item, "originalname", "") not in IN_A_KERNEL:
            continue
        given = item.callspec.params
        cells = given.get("cells") or given["case"].cells
        for syntax in BROKEN:
            if any(syntax in cell for cell in cells):
                item.add_marker(pytest.mark.skip(reason=f"this IPython cannot run `{syntax}` on this Python"))
