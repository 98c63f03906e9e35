"""Runs small programs in real interpreters, with the reducers or without."""

import sys
import textwrap
from pathlib import Path

from tests import harness

PRELUDE = '''\
import multiprocessing as mp, os, sys

def ask(function, *args):
    """Call a function in a new pool."""
    with mp.Pool(1) as pool:
        return pool.apply(function, args)

def _answer(pipe, function, args):
    pipe.send(function(*args))

def give(function, *args):
    """Call a function in a new process, which inherits it and its arguments."""
    ours, theirs = mp.Pipe()
    process = mp.Process(target=_answer, args=(theirs, function, args))
    process.start()
    theirs.close()
    try:
        return ours.recv()
    finally:
        process.join()

def failure(function, *args):
    try:
        function(*args)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"

def write(name, text):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "w", newline="", encoding="utf-8") as file:
        file.write(text)
'''


def write(folder: Path, program: str, enable: str | None = "") -> Path:
    """`enable` holds the arguments of `enable()`; None leaves the reducers off."""
    folder.mkdir(exist_ok=True)
    switch = ""
    if enable is not None:
        switch = f"import jupyter_spawnsafe\njupyter_spawnsafe.enable({enable})\n"
    script = folder / "program.py"
    script.write_text(PRELUDE + switch + textwrap.dedent(program), "utf-8")
    return script


def run(folder: Path, program: str, method: str = "spawn", enable: str | None = "") -> harness.Result:
    script = write(folder, program, enable)
    return harness.run([sys.executable, script.name], folder, harness.machine(method, also=["fork"]), seconds=120)


def printed(folder: Path, program: str, method: str = "spawn", enable: str | None = "") -> list[str]:
    return run(folder, program, method, enable).ok().splitlines()
