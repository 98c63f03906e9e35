"""What import-linter's contracts cannot say of the package's imports."""

import ast
import graphlib
from pathlib import Path

import jupyter_spawnsafe

PACKAGE = Path(jupyter_spawnsafe.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in PACKAGE.rglob("*.py")
}
INTERPRETER = "jupyter_spawnsafe.analysis.interpreter"
FOUND_BY_THEIR_PLACE = {"jupyter_spawnsafe.libraries.catalogue", "jupyter_spawnsafe.runtime.adapters"}


def imported_by(tree):
    """Our modules that a file imports anywhere: in a function, or only for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in TREES:
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in TREES else node.module


def part_of(module):
    return INTERPRETER if module.startswith(INTERPRETER) else module


def test_the_interpreter_is_the_only_circle():
    graph = {}
    for name, tree in TREES.items():
        graph.setdefault(part_of(name), set()).update(map(part_of, imported_by(tree)))
    graph[INTERPRETER].remove(INTERPRETER)
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("jupyter_spawnsafe.options") < order.index("jupyter_spawnsafe.frontends.cli")


def test_a_library_s_file_builds_only_on_the_schema_multiprocessing_and_torch():
    prefix = "jupyter_spawnsafe.libraries."
    files = [tree for name, tree in TREES.items() if name.startswith(prefix) and "LIBRARY =" in ast.unparse(tree)]
    imported = {name.removeprefix(prefix) for tree in files for name in imported_by(tree) if name.startswith(prefix)}
    assert imported - {"dotted"} == {"schema", "multiprocessing", "torch"}


def test_no_import_by_string_hides_from_the_contracts():
    hiding = set()
    for name, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
                argument = ast.unparse(node.args[0])
                if any(word in argument for word in ("spawnsafe", "{__name__}", "{__package__}")):
                    hiding.add(name)
    assert hiding == FOUND_BY_THEIR_PLACE
