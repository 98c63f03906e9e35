"""The comments at the top of a script: what it needs, and what is left for a person."""

from __future__ import annotations

import ast
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from jupyter_spawnsafe.documents.document import Place
from jupyter_spawnsafe.libraries.distributions import ALTERNATIVES, DISTRIBUTIONS, OUR_NAME, distribution_name
from jupyter_spawnsafe.syntax.text import EXPORT_MARK, comment
from jupyter_spawnsafe.syntax.tree import all_statements
from jupyter_spawnsafe.translate.exported import BUNDLE_NAME
from jupyter_spawnsafe.translate.result import Root, Translation
from jupyter_spawnsafe.translate.shell.pip import merged, requested

_PLACES_SHOWN = 4
_PUBLIC_HOST = re.compile(r"([\w-]+\.)+(?!(local|localhost|localdomain|internal|lan)$)[a-z]+")
_NOT_NEEDED = ("google.colab", "jupyter_spawnsafe", "__main__")


def header(
    translation: Translation, *, python: str, uses_reducers: bool, remarks: Sequence[str], bundle: bool = False
) -> str:
    """Comment lines, without a last line end.

    The first two hold none of the user's text, because Python would read `coding:` there as an encoding.
    """
    requirements, unnamed = _pip_requests(translation)
    dependencies, unknown = _dependencies(translation, requirements)
    needs = []
    if uses_reducers and bundle:
        if "cloudpickle" not in map(distribution_name, dependencies):
            dependencies.append("cloudpickle>=3.0")
        needs.append(f"Keep {BUNDLE_NAME} beside this script: it holds the reducers.")
    elif uses_reducers and (origin := _our_origin()):
        dependencies.append(f"{OUR_NAME} @ {origin}")
    elif uses_reducers:
        needs.append(f"Needs {OUR_NAME}, which is not on PyPI: install it from where you got it.")
        needs.append("To hand this script to someone else, export it with `--bundle`.")
    lists = {
        "Also imports, from packages that you have to name above": unknown,
        "The notebook also gave pip": unnamed,
        "Its shell lines need these programs": translation.programs,
    }
    needs += [f"{title}: {', '.join(names)}" for title, names in lists.items() if names]
    left = list(_by_message((note.place, note.message) for note in translation.notes if note.kind != "colab"))
    name = re.split(r"[/\\]", translation.document.name)[-1]
    if left:
        left.insert(0, "Left for you:")
    name_in_a_comment = comment(name.replace("\n", " ")).lstrip("# ")
    lines = [*_metadata(python, dependencies), "", f"{EXPORT_MARK} from {name_in_a_comment}."]
    for paragraph in (needs, _root_lines(translation.root), remarks, left):
        if paragraph:
            lines += ["#", *map(comment, paragraph)]
    return "\n".join(lines)


def _root_lines(root: Root | None) -> list[str]:
    """Say which folder stands for /content, and why."""
    if root is None:
        return []
    if root.own_folder is None:
        deleted = ", ".join(root.deleted[:_PLACES_SHOWN])
        more = f" and {len(root.deleted) - _PLACES_SHOWN} more" if len(root.deleted) > _PLACES_SHOWN else ""
        why = f"it deletes or moves only {deleted}{more}" if deleted else "it deletes and moves nothing"
        return [f"Its root (/content) is the folder that it is started in, because {why}."]
    return [
        f"Its root (/content) is a folder of its own, {root.own_folder}, and it starts there, because:",
        *_by_message(root.reasons),
        "Put copies of the files that it reads there. If you set CONTENT_ROOT, it may delete in that folder instead.",
    ]


def _metadata(python: str, dependencies: list[str]) -> list[str]:
    """The block of PEP 723. A JSON string is a TOML string too."""
    listed = [f"#     {json.dumps(dependency)}," for dependency in sorted(dependencies, key=str.lower)]
    table = ["# dependencies = [", *listed, "# ]"] if listed else ["# dependencies = []"]
    return ["# /// script", f'# requires-python = ">={python}"', *table, "# ///"]


def _pip_requests(translation: Translation) -> tuple[tuple[str, ...], list[str]]:
    """The requirements that pip was given, and what else: files, folders, addresses and indexes."""
    requirements, unnamed = [], []
    for arguments in translation.pip_installs:
        named, others = requested(arguments)
        requirements += named
        unnamed += others
    return merged(requirements), list(dict.fromkeys(unnamed))


def _dependencies(translation: Translation, requirements: Sequence[str]) -> tuple[list[str], list[str]]:
    """Requirements, and the imports that none of them is known to provide."""
    chosen = {distribution_name(requirement): requirement for requirement in requirements}
    provided = {*chosen, *(ALTERNATIVES[name] for name in chosen if name in ALTERNATIVES)}
    unknown = []
    for module in sorted(_imported(translation)):
        distribution = DISTRIBUTIONS.get(module)
        if (distribution or distribution_name(module)) in provided or _is_local(module, translation):
            continue
        if distribution:
            chosen[distribution] = distribution
        else:
            unknown.append(module)
    return list(chosen.values()), unknown


def _imported(translation: Translation) -> set[str]:
    modules: set[str] = set()
    for cell in (*translation.cells, *(file.module for file in translation.written)):
        for node in all_statements(cell.tree) if "import" in cell.code else ():
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.update(f"{node.module}.{alias.name}" for alias in node.names)
    roots = {module.partition(".")[0] for module in modules if not module.startswith(_NOT_NEEDED)}
    return roots - sys.stdlib_module_names


def _is_local(module: str, translation: Translation) -> bool:
    for file in translation.written:
        *folders, stem = file.path.removesuffix(".py").split("/")
        if module == stem or (module in folders and module not in DISTRIBUTIONS):
            return True
    folder = translation.document.folder
    return folder is not None and any(os.path.isfile(folder / f"{module}{end}") for end in (".py", "/__init__.py"))


def _our_origin() -> str | None:
    """Where pip installed this package from (PEP 610), if someone else could install it from there too."""
    from importlib import metadata
    from urllib.parse import urlsplit

    try:
        record = json.loads(metadata.distribution(OUR_NAME).read_text("direct_url.json") or "")
        parts = urlsplit(str(record["url"]))
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return None
    # Scripts get shared, and a token must not go with them. Without its query, an address may mean nothing.
    if not _PUBLIC_HOST.fullmatch(parts.hostname or "") or parts.query:
        return None
    account = "git@" if parts.netloc.startswith("git@") else ""
    url = parts._replace(netloc=account + parts.netloc.rpartition("@")[2]).geturl()
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url + (f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else "")


def _by_message(items: Iterable[tuple[Place, str]]) -> Iterator[str]:
    """A list with one entry for each message, which names its first few places."""
    places: dict[str, dict[str, None]] = {}
    for place, message in items:
        places.setdefault(message, {})[str(place)] = None
    for message, where in places.items():
        more = f" and {len(where) - _PLACES_SHOWN} more" if len(where) > _PLACES_SHOWN else ""
        yield f"- {'; '.join(list(where)[:_PLACES_SHOWN])}{more}: {message}"
