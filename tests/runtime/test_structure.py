"""The runtime's code keeps to its layers, and leaves third-party libraries to their adapters."""

import ast
import re
from pathlib import Path

from jupyter_spawnsafe import runtime
from jupyter_spawnsafe.runtime import adapters

FOLDER = Path(runtime.__file__).parent
TREES = {
    ".".join(path.relative_to(FOLDER).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in FOLDER.rglob("*.py")
}


def words_in_code(tree):
    """Names, and the first word of each string that looks like a name. Sentences for people do not count."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and re.fullmatch(r"[\w.]+", node.value):
            yield node.value.partition(".")[0]
        for field in ("id", "attr", "arg", "name", "module"):
            if isinstance(name := getattr(node, field, None), str):
                yield from re.split(r"[._]", name)


def test_only_adapters_name_a_library():
    libraries = {*adapters.available(), "lightning", "fastai", "monai", "loky", "dask"}
    found = {name: libraries & set(words_in_code(tree)) for name, tree in TREES.items()}
    assert "torch" in found["adapters.torch"]
    assert {name: words for name, words in found.items() if words and not name.startswith("adapters.")} == {}
