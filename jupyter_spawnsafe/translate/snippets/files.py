"""`%cd`, `%%writefile`, `%run`, and the programs that some platforms lack."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any


def import_from_here() -> None:
    """A notebook imports modules from its current folder. The full path works in spawned workers too."""
    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()


def change_folder(path: str, quiet: bool = False) -> None:
    """Do what %cd does."""
    before = os.getcwd()
    try:
        os.chdir(os.environ.get("OLDPWD", before) if path == "-" else os.path.expanduser(path))
    except OSError as error:
        print(error)
    if os.getcwd() != before:
        os.environ["OLDPWD"] = before
        import_from_here()
    if not quiet:
        print(os.getcwd())


def write_file(path: str, text: str, append: bool = False) -> None:
    """Do what %%writefile does."""
    print(("Appending to" if append else "Overwriting") if os.path.exists(path) else "Writing", path)
    with open(path, "a" if append else "w", encoding="utf-8", newline="\n") as file:
        file.write(text)
    if path.endswith(".py"):
        import_from_here()


def run_python_file(path: str, *arguments: str, name: str = "__main__", shared: Any = None) -> dict[str, Any]:
    """Do what %run does, and return the names that the file defined. With `shared`, it runs in those globals."""
    import runpy

    if not os.path.isfile(path) and os.path.isfile(path + ".py"):
        path += ".py"
    folder = os.path.dirname(os.path.abspath(path))
    usual_argv, sys.argv = sys.argv, [path, *arguments]
    sys.path.insert(0, folder)
    defined: dict[str, Any] = {}
    try:
        if shared is None:
            defined = runpy.run_path(path, run_name=name)
        else:
            with open(path, "rb") as file:
                exec(compile(file.read(), path, "exec"), shared)
    except SystemExit as stop:
        if stop.code:
            raise
        trace = stop.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != path:
            trace = trace.tb_next
        defined = trace.tb_frame.f_globals if trace else {}
    finally:
        sys.argv = usual_argv
        sys.path.remove(folder)
    return {key: value for key, value in defined.items() if not (key.startswith("__") and key.endswith("__"))}


def make_folders(*paths: str, parents: bool = True) -> None:
    """Do what mkdir does. As with any shell line, a failure does not stop the run."""
    for path in paths:
        try:
            if parents:
                os.makedirs(path, exist_ok=True)
            else:
                os.mkdir(path)
        except OSError as error:
            print(f"mkdir: {error}", file=sys.stderr)


def download_url(url: str, path: str = "", folder: str = "", again: bool = True) -> None:
    """Do what wget does. As with any shell line, a failure does not stop the run."""
    import urllib.parse
    import urllib.request

    url = urllib.parse.quote(url if "://" in url else f"http://{url}", safe="%/:=&?~#+!$,;'@()*[]")
    parts = urllib.parse.urlsplit(url)
    name = os.path.basename(urllib.parse.unquote(parts.path)) or "index.html"
    if parts.query and os.name != "nt":
        name += "?" + urllib.parse.unquote(parts.query).replace("/", "%2F")
    target, copies = path or os.path.join(folder, name), 0
    if os.path.exists(target) and not again:
        return
    while not path and os.path.exists(target):
        copies += 1
        target = os.path.join(folder, f"{name}.{copies}")
    try:
        os.makedirs(folder or ".", exist_ok=True)
        urllib.request.urlretrieve(url, target + ".part")
        os.replace(target + ".part", target)
    except Exception as error:
        print(f"wget: {url}: {error}", file=sys.stderr)


def unzip_archive(path: str, folder: str = ".") -> None:
    """Do what unzip does. As with any shell line, a failure does not stop the run."""
    import zipfile

    try:
        with zipfile.ZipFile(path + ".zip" if os.path.isfile(path + ".zip") else path) as archive:
            for member in archive.infolist():
                target = archive.extract(member, folder)
                if member.external_attr >> 16 & 0o111:
                    os.chmod(target, os.stat(target).st_mode | 0o111)
    except Exception as error:
        print(f"unzip: {path}: {error}", file=sys.stderr)
