"""Find what a loader was given, where no variable holds the loader itself, as in `for batch in DataLoader(data)`."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from jupyter_spawnsafe.checker.live.payload import Payload
from jupyter_spawnsafe.checker.live.source_index import SourceIndex
from jupyter_spawnsafe.libraries import find_api
from jupyter_spawnsafe.libraries.schema import WorkerApi
from jupyter_spawnsafe.syntax.scopes import names_bound_by, own_nodes
from jupyter_spawnsafe.syntax.tree import dotted, string_value


def unkept_loaders(sources: SourceIndex, namespace: Mapping[str, Any]) -> dict[str, list[Payload]]:
    """By a name for each such call with workers: those of its arguments that a variable still holds."""
    found: dict[str, list[Payload]] = {}
    rebound: set[str] = set()
    for cell in sources.cells:  # The newest first, so `rebound` has the names that no longer mean what they did.
        for statement in reversed(cell.tree.body):
            nodes = list(own_nodes([statement]))
            rebound.update(name for node in nodes for name in names_bound_by(node))
            kept = [node.value for node in nodes if isinstance(node, ast.Assign | ast.AnnAssign)]
            for call in nodes:
                if isinstance(call, ast.Call) and call not in kept:
                    for payload in _sent_by(call, namespace, rebound):
                        found.setdefault(f"{dotted(call.func)}({payload.path})", []).append(payload)
    return found


def _sent_by(call: ast.Call, namespace: Mapping[str, Any], rebound: set[str]) -> Iterator[Payload]:
    api = _loader_api(dotted(call.func), namespace)
    if api is None:
        return
    given = dict(zip(api.parameters.split(), call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    names = {parameter: node.id for parameter, node in given.items() if isinstance(node, ast.Name)}
    names = {parameter: name for parameter, name in names.items() if name in namespace and name not in rebound}

    count: object = int(api.starts_by_default)
    if api.worker_count in names:
        count = namespace[names[api.worker_count]]
    elif api.worker_count in given:
        count = getattr(given[api.worker_count], "value", None)
    if type(count) is not int or count < 1 or api.unless in given or string_value(given.get(api.context)) == "fork":
        return
    title = dotted(call.func).rpartition(".")[2]
    for parameter in api.sends.split():
        if name := names.get(parameter):
            yield Payload(namespace[name], name, f"{title}({parameter})", api.title)


def _loader_api(path: str, namespace: Mapping[str, Any]) -> WorkerApi | None:
    """The row for the loader that a dotted name leads to. Only modules are looked into, so no code of theirs runs."""
    first, *rest = path.split(".")
    value = namespace.get(first)
    for name in rest:
        value = vars(value).get(name) if type(value) is ModuleType else None
    if not issubclass(type(value), type | FunctionType):
        return None
    api = find_api(f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}")
    return api if api and api.kind == "loader" and not api.starts_on else None
