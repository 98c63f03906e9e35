import pytest

from jupyter_spawnsafe.documents.read import read_bytes, read_notebook, repair_notebook


def cell(count, error=None, tags=()):
    outputs = [{"output_type": "error", "ename": error}] if error else []
    return {
        "cell_type": "code",
        "source": "x",
        "execution_count": count,
        "outputs": outputs,
        "metadata": {"tags": tags},
    }


@pytest.mark.parametrize(
    ("cells", "on_purpose"),
    [
        ([cell(None, tags=["raises-exception"])], True),
        ([cell(1, "TypeError"), cell(None), cell(2)], True),
        ([cell(1, "TypeError"), cell(None)], False),
        ([cell(5, "TypeError"), cell(2)], False),
        ([cell(1, "KeyboardInterrupt"), cell(2)], False),
        ([cell(1), cell(2, "TypeError"), cell(3)], False),
    ],
)
def test_a_tag_or_an_error_that_the_notebook_went_past(cells, on_purpose):
    for notebook in ({"cells": cells}, repair_notebook({"cells": cells})):
        assert read_notebook(notebook, "a.ipynb").cells[0].fails_on_purpose is on_purpose


def test_a_percent_script_has_tags_too():
    document = read_bytes(b'# %% tags=["slow", "raises-exception"]\n1 / 0\n# %%\nx = 1\n', "a.py")
    assert [each.fails_on_purpose for each in document.cells] == [True, False]
