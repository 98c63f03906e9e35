"""A pytest plugin for Colab's pins: skips what the released IPython 7.34 cannot run from Python 3.12 on."""

import pytest

IN_A_KERNEL = ("test_live", "test_magic", "test_prints_what_a_kernel_prints")
BROKEN = ("= !", "%load_ext autoreload")


def pytest_collection_modifyitems(items):
    for item in items:
        if getattr(item, "originalname", "") in IN_A_KERNEL:
            given = item.callspec.params
            code = "\n".join(given.get("cells") or given["case"].cells)
            for syntax in BROKEN:
                if syntax in code:
                    item.add_marker(pytest.mark.skip(reason=f"this IPython cannot run `{syntax}` on this Python"))
