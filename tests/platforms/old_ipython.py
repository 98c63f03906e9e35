"""A pytest plugin for Colab's pins. From Python 3.12 on, the released IPython 7.34 cannot run `lines = !command`."""

import pytest

IN_A_KERNEL = ("test_live", "test_magic", "test_prints_what_a_kernel_prints")


def pytest_collection_modifyitems(items):
    for item in items:
        if getattr(item, "originalname", "") in IN_A_KERNEL:
            given = item.callspec.params
            if any("= !" in cell for cell in given.get("cells") or given["case"].cells):
                item.add_marker(pytest.mark.skip(reason="this IPython cannot run `x = !command` on this Python"))
