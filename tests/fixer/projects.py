"""Small projects for `fix`, read from the text files beside this one.

`#### name` starts a project, and its first lines are main.py. `## file.py` starts another file. `## fixed file.py` is
what that file must become, and `## stays` is followed by the reason that `fix` must give for leaving a finding.
"""

import re
from pathlib import Path
from typing import NamedTuple

WORKERS = """\
from multiprocessing import Process


def show(function, *arguments):
    print(function(*arguments), flush=True)


def in_worker(function, *arguments):
    worker = Process(target=show, args=(function, *arguments))
    worker.start()
    worker.join()
    assert worker.exitcode == 0
"""


class Project(NamedTuple):
    name: str
    files: dict[str, str]
    fixed: dict[str, str]
    stays: str

    def write(self, folder):
        for name, text in self.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(text.encode())


def projects(file_name):
    text = Path(__file__).with_name(file_name).read_text("utf-8")
    for name, body in _sections("####", text):
        parts = {title: f"{part.strip()}\n" for title, part in _sections("##", f"## main.py\n{body}")}
        stays = parts.pop("stays", "").strip()
        fixed = {title.removeprefix("fixed "): parts.pop(title) for title in list(parts) if title.startswith("fixed ")}
        yield Project(name, {"workers.py": WORKERS} | parts, fixed, stays)


def _sections(mark, text):
    pieces = re.split(rf"^{mark} (.+)\n", text, flags=re.M)
    return zip(pieces[1::2], pieces[2::2], strict=True)
