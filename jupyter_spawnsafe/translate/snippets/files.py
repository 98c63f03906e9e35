"""`%cd`, `%%writefile`, `%run`, and the programs that some platforms lack."""

from __future__ import annotations

import filecmp
import importlib
import os
import shutil
import stat
import subprocess
import sys
import time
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
        top, mark, _ = before.partition(".spawnsafe")
        if mark and path.startswith("..") and not os.getcwd().startswith(top + mark):
            os.chdir(top + mark)  # Above a root of the script's own is what stands for `/`, and nothing more.
        os.environ.pop("FAILED_CD_IN", None)
    except OSError as error:
        print(error)
        os.environ["FAILED_CD_IN"] = before  # Nothing is deleted from here that was meant for there.
    if os.getcwd() != before:
        os.environ["OLDPWD"] = before
        import_from_here()
    if not quiet:
        print(os.getcwd())


WRITTEN_FILES = set()  # type: ignore[var-annotated]


def back_up(path: str, text: str) -> None:
    """Keep a copy of a file that is about to get other content."""
    with open(path, "rb") as file:
        if file.read().replace(b"\r\n", b"\n") == text.encode():
            return
    copy, number = f"{path}.bak", 1
    while os.path.lexists(copy) and not filecmp.cmp(path, copy, shallow=False):
        number += 1
        copy = f"{path}.bak{number}"
    shutil.copyfile(path, copy)
    print(f"{path} had other content, which is kept in {copy}", file=sys.stderr)


def write_file(path: str, text: str, append: bool = False) -> None:
    """Do what %%writefile does, but lose no file that this run has not written."""
    if os.path.isfile(path) and not append and os.path.abspath(path) not in WRITTEN_FILES:
        back_up(path, text)
    if not (append and os.path.exists(path)):
        WRITTEN_FILES.add(os.path.abspath(path))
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
                exec(compile(file.read(), path, "exec"), shared)  # noqa: S102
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


def download_url(url: str, path: str = "", folder: str = "", existing: str = "", insecure: bool = False) -> None:
    """Do what wget does. As with any shell line, a failure does not stop the run.

    `existing` says what becomes of a file that is there: "keep" is -nc, "continue" is -c and "update" is -N.
    """
    import email.utils
    import ssl
    import urllib.parse
    import urllib.request

    url = urllib.parse.quote(url if "://" in url else f"http://{url}", safe="%/:=&?~#+!$,;'@()*[]")
    parts = urllib.parse.urlsplit(url)
    name = parts.path.rpartition("/")[2] or "index.html"
    if parts.query and os.name != "nt":
        name += "?" + parts.query
    name = urllib.parse.unquote(name).replace("/", "%2F").replace(os.sep, "%5C")
    target, copies = path or os.path.join(folder, name), 0
    while not (path or existing) and os.path.exists(target):
        copies += 1
        target = os.path.join(folder, f"{name}.{copies}")
    headers = {"User-Agent": "Wget/1.21"}
    if existing and os.path.exists(target):
        if existing == "keep":
            return
        if existing == "continue":
            headers["Range"] = f"bytes={os.path.getsize(target)}-"
        else:
            headers["If-Modified-Since"] = email.utils.formatdate(os.path.getmtime(target), usegmt=True)
    security = ssl.create_default_context()
    if insecure:
        security.check_hostname, security.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=security), urllib.request.HTTPCookieProcessor
    )
    partial = f"{target}.{os.getpid()}.part"
    try:
        os.makedirs(folder or ".", exist_ok=True)
        with opener.open(urllib.request.Request(url, headers=headers)) as reply:
            continues = "Range" in headers
            if continues and getattr(reply, "status", 0) != 206:
                for _ in range(os.path.getsize(target) // 4096):
                    reply.read(4096)
                reply.read(os.path.getsize(target) % 4096)
            with open(target if continues else partial, "ab") as file:
                shutil.copyfileobj(reply, file)
            if getattr(reply, "length", 0):
                raise OSError("the connection closed early")
        if not continues and os.path.exists(target):
            shutil.copyfile(partial, target)  # A link stays a link, and a program keeps its mode.
        elif not continues:
            os.replace(partial, target)
        if not path and (modified := email.utils.parsedate_tz(reply.headers.get("Last-Modified"))):
            os.utime(target, (time.time(), email.utils.mktime_tz(modified)))
    except Exception as error:  # noqa: BLE001
        if getattr(error, "code", 0) not in (304, 416):  # The file is up to date, or whole.
            print(f"wget: {url}: {error}", file=sys.stderr)
    if os.path.exists(partial):
        os.remove(partial)


def unzip_member(archive: Any, member: Any, folder: str, overwrite: bool) -> tuple[str, str] | None:
    """Extract one member as unzip does. For a link, return what `os.symlink` takes."""
    from_unix = member.create_system == 3
    mode = member.external_attr >> 16 if from_unix else 0
    if from_unix and not member.flag_bits & 0x800:  # zipfile takes these names for a DOS code page.
        member.filename = os.fsdecode(member.orig_filename.encode("cp437"))
    if member.create_system == 0 and "/" not in member.filename:
        member.filename = member.filename.replace("\\", "/")
    target = os.path.join(folder, *(part for part in member.filename.split("/") if part != ".."))
    if os.path.lexists(target) and not member.is_dir():
        if not overwrite:
            raise FileExistsError(f"{target} exists and is not replaced")
        os.remove(target)
    target = archive.extract(member, folder)
    if stat.S_ISLNK(mode) and os.name != "nt":
        return os.fsdecode(archive.read(member)), target
    if not member.is_dir():
        year, month, day, hour, minute, second = member.date_time
        os.utime(target, (time.time(), time.mktime((year, month, day, hour, minute, second, 0, 0, -1))))
        os.chmod(target, mode & 0o777 or os.stat(target).st_mode)
    return None


def unzip_archive(path: str, folder: str = ".", overwrite: bool = False) -> None:
    """Do what unzip does. As with any shell line, a failure does not stop the run."""
    import zipfile

    links, errors = [], []
    try:
        with zipfile.ZipFile(path if os.path.isfile(path) else path + ".zip") as archive:
            for member in archive.infolist():
                try:
                    links.append(unzip_member(archive, member, folder, overwrite))
                except Exception as error:  # noqa: BLE001
                    errors.append(error)
        # Links come last, so that no member is written through one.
        for destination, target in filter(None, links):
            os.remove(target)
            os.symlink(destination, target)
    except Exception as error:  # noqa: BLE001
        errors.append(error)
    lacks_a_compression = any(isinstance(error, NotImplementedError) for error in errors)
    if lacks_a_compression and shutil.which("unzip"):
        subprocess.run(["unzip", "-q", "-o" if overwrite else "-n", path, "-d", folder], check=False)
    elif errors:
        more = f" (and {len(errors) - 1} more)" if errors[1:] else ""
        print(f"unzip: {path}: {errors[0]}{more}", file=sys.stderr)
