"""The rules. Their text feeds the findings, the `rule` command and the manual."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatch
from typing import Literal, NamedTuple

from jupyter_spawnsafe.checker.advice import Help
from jupyter_spawnsafe.options import unknown

Family = Literal["unpicklable", "lookup", "load", "state", "start", "source"]
"""The kind of fault that a rule reports.

unpicklable  pickle refuses an object
lookup       pickle sends a definition by a name that does not lead back to it
load         an object pickles, and the worker cannot rebuild it
state        the worker runs, with other globals, settings or memory than under fork
start        workers cannot be started there, or in that way
source       the text cannot be read, followed or run
"""


class Rule(NamedTuple):
    name: str
    family: Family
    summary: str
    explanation: str
    example: str
    """One notebook cell that has the fault."""
    help: Help
    errors: tuple[str, ...] = ()
    """The messages that the fault ends in."""


_ALL = (
    Rule(
        "unpicklable-lambda",
        "unpicklable",
        "A lambda reaches a worker or a save.",
        "Pickle sends a function as its name, and every lambda is named `<lambda>`, even one that is assigned to a "
        "top-level variable. A forked worker inherits its dataset and its arguments without pickling them. A spawned "
        "one does not.",
        "from multiprocessing import Process\n\nProcess(target=lambda: print('hello')).start()",
        Help("make it a top-level function", "reducers"),
        (
            "Can't pickle local object 'f.<locals>.<lambda>'",
            "Can't get local object 'f.<locals>.<lambda>'",
            "Can't pickle <function <lambda>>: attribute lookup <lambda> on __main__ failed",
        ),
    ),
    Rule(
        "unpicklable-local-function",
        "unpicklable",
        "A function defined inside another reaches a worker or a save.",
        "A worker can find only what stands at the top level of a module. Closures, hooks and the wrappers that "
        "decorators return are all local functions.",
        "from multiprocessing import Process\n\ndef greet(name):\n    def work():\n        print('hello', name)\n\n"
        "    Process(target=work).start()\n\ngreet('Ada')",
        Help("move it to the top level and bind its captures with `functools.partial`", "reducers"),
        ("Can't pickle local object 'f.<locals>.g'", "Can't get local object 'f.<locals>.g'"),
    ),
    Rule(
        "unpicklable-local-class",
        "unpicklable",
        "A class that cannot be found by its name reaches a worker or a save.",
        "An instance is pickled with the name of its class. That fails for a class defined inside a function, and for "
        "a `namedtuple` or `Enum` made inside a function or kept under another name than its own.",
        "from multiprocessing import Process\n\ndef make():\n    class Job:\n        pass\n\n    return Job()\n\n"
        "Process(target=print, args=(make(),)).start()",
        Help("define it at the top level under its own name", "reducers"),
        (
            "Can't pickle local object 'f.<locals>.C'",
            "Can't get local object 'f.<locals>.C'",
            "Can't pickle <class '__main__.C'>: attribute lookup C on __main__ failed",
        ),
    ),
    Rule(
        "unpicklable-object",
        "unpicklable",
        "An object that pickle refuses reaches a worker or a save.",
        "Generators, open files and archives, thread locks, connections, modules, dict views and pools cannot be "
        "pickled. Nor can most of OpenCV's objects, a `ctypes` library, a function from `lambdify`, or a scripted or "
        "weight-normed module. The reducers send locks, modules, views, files that are open for reading, and "
        "most of the others. "
        "A generator or a connection to a server has to be made in the worker.",
        "import threading\nfrom multiprocessing import Process\n\n"
        "Process(target=print, args=(threading.Lock(),)).start()",
        Help("make it in the worker on first use, or leave it out in `__getstate__`"),
        (
            "cannot pickle 'generator' object",
            "cannot pickle '_thread.lock' object",
            "cannot pickle '_io.BufferedReader' object",
            "cannot pickle 'module' object",
            "cannot pickle 'dict_keys' object",
            "pool objects cannot be passed between processes or pickled",
        ),
    ),
    Rule(
        "notebook-definition",
        "lookup",
        "A function or class of the notebook reaches a worker.",
        "Pickle sends it as a name in `__main__`. A worker spawned by a script imports that script to find it. A "
        "worker spawned by a kernel has no notebook to import, so it dies, and a Pool waits for ever.",
        "from multiprocessing import Process\n\ndef work():\n    print('hello')\n\nProcess(target=work).start()",
        Help("", "reducers"),
        ("Can't get attribute 'X' on <module '__main__'>", "DataLoader worker (pid(s) 1234) exited unexpectedly"),
    ),
    Rule(
        "unguarded-start",
        "start",
        "Workers start, or the start method is set, outside a `__main__` guard.",
        "A spawned worker imports the script, and so runs all that stands outside the guard, including the line that "
        "starts workers. A kernel is not affected. A notebook gets one finding, at its first such start.",
        "from multiprocessing import Pool\n\nwith Pool(2) as pool:\n    print(pool.map(abs, [-1, -2]))",
        Help('put the work under `if __name__ == "__main__":`', "export"),
        (
            "An attempt has been made to start a new process before the current process has finished "
            "its bootstrapping phase",
            "context has already been set",
        ),
    ),
    Rule(
        "computed-global",
        "state",
        "Worker code reads a global that importing the script would not reproduce.",
        "A forked worker sees globals as they are when it starts. A spawned one sees what importing the script gives: "
        "nothing for a name bound under the guard, the placeholder for one that was filled later, a fresh copy of one "
        "that was changed. It is a warning where the value is computed once, since computing it again may "
        "give the same.",
        "from multiprocessing import Process\n\nlimit = None\n\ndef work():\n    print(limit)\n\n"
        'if __name__ == "__main__":\n    limit = 3\n    Process(target=work).start()',
        Help("pass it as an argument or through an initializer", "reducers"),
        ("NameError: name 'x' is not defined",),
    ),
    Rule(
        "shadowed-definition",
        "lookup",
        "A name means something else by the time a worker imports it.",
        "A worker finds a function or class by name, and gets the last thing that the script binds to it. An "
        "instance of a class that was redefined, or a function that a decorator replaced, cannot be pickled at all.",
        "from multiprocessing import Process\n\nclass Job:\n    pass\n\nold = Job()\n\nclass Job:\n    pass\n\n"
        "Process(target=print, args=(old,)).start()",
        Help("give each version its own name", "reducers"),
        ("Can't pickle <class '__main__.C'>: it's not the same object as __main__.C",),
    ),
    Rule(
        "library-state",
        "state",
        "Workers use a library whose state the parent has changed.",
        "A spawned worker imports libraries afresh. Flags, patches, seeds, print options and logging set in the parent "
        "are gone, with no error. A DataLoader seeds its own workers, so seeds before one are not reported.",
        "import decimal\nfrom multiprocessing import Process\n\ndecimal.getcontext().prec = 4\n\ndef work():\n"
        "    print(decimal.Decimal(1) / 3)\n\nProcess(target=work).start()",
        Help("set it in the worker's initializer too", "reducers"),
        ("OSError: image file is truncated",),
    ),
    Rule(
        "shared-tensor",
        "state",
        "Memory that is private under fork is shared under spawn, or the other way round.",
        "Under fork each process has its own copy of a tensor. Under spawn torch moves it to shared memory, so a write "
        "by one process is seen by all, with no error. A NumPy array over shared memory or a writable memmap goes the "
        "other way: pickle copies it, and the parent never sees what workers write.",
        "import torch\nfrom multiprocessing import Process\n\ndef work(counts):\n    counts += 1\n\n"
        "Process(target=work, args=(torch.zeros(3),)).start()",
        Help("write to a `.clone()` of a tensor, make a shared array in the worker", "reducers"),
    ),
    Rule(
        "released-lock",
        "load",
        "The parent lets go of a lock, queue or value that a Process has yet to open.",
        "`start()` drops the arguments of a Process. Under spawn these objects are named semaphores, which are removed "
        "with the parent's last reference, and the worker then dies as it loads.",
        "from multiprocessing import Lock, Process\n\nProcess(target=print, args=(Lock(),)).start()",
        Help("keep it in a variable until the worker has been joined", "reducers"),
        ("FileNotFoundError: [Errno 2] No such file or directory, in SemLock._rebuild",),
    ),
    Rule(
        "device-tensor",
        "state",
        "Workers read a tensor or a model that may be on a CUDA or MPS device.",
        "A forked worker cannot use CUDA once the parent has. Under spawn, CUDA tensors cannot be shared on Windows, "
        "and MPS tensors cannot be shared at all.",
        "import torch\nfrom torch.utils.data import DataLoader, TensorDataset\n\nvalues = torch.zeros(8).cuda()\n"
        "loader = DataLoader(TensorDataset(values), num_workers=2)",
        Help("keep it on the CPU, and move each batch to the device in the training loop"),
        ("Cannot re-initialize CUDA in forked subprocess", "_share_filename_: only available on CPU"),
    ),
    Rule(
        "unusable-launcher",
        "start",
        "A launcher cannot work where it stands.",
        "In a notebook, Lightning and accelerate's `notebook_launcher` start several ranks by fork, which Windows "
        "lacks, and which is unsafe on macOS and after any use of CUDA. Lightning refuses `ddp_spawn` there. The "
        "reducers cure both. Only a script can use `ddp`, `fsdp` and `deepspeed`. A start method of "
        '`"fork"` that the code asks for itself has to be taken out.',
        "import lightning\n\ntrainer = lightning.Trainer(devices=2)",
        Help("", "reducers"),
        (
            "`Trainer(strategy='ddp_spawn')` is not compatible with an interactive environment",
            "cannot find context for 'fork'",
            "The start method 'fork' is not available on this platform",
        ),
    ),
    Rule(
        "colab-only",
        "source",
        "Only Colab can run this.",
        "`google.colab` and `/content` exist only there. The exporter puts local equivalents in their place.",
        'from google.colab import drive\n\ndrive.mount("/content/drive")',
        Help("", "export"),
        ("No module named 'google.colab'",),
    ),
    Rule(
        "unparsable-cell",
        "source",
        "A cell is not Python, so it was not checked.",
        "The other cells are still checked, and the exporter keeps this one as a marked comment.",
        "def unfinished(:",
        Help("repair the cell, or make it a raw cell"),
    ),
    Rule(
        "incomplete-analysis",
        "source",
        "Part of the program could not be followed.",
        "The check cannot see into `exec`, a magic that it does not know, a module that does not parse, or calls past "
        "its step budget. Where there are workers, it also reports what it cannot follow to them: a pool or a worker "
        "count that goes to a library which it does not know, an import that it did not find and that workers use, "
        "and code in a string. A fault there would go unreported.",
        'exec(open("setup_code.txt").read())',
        Help("run `%spawncheck` in the kernel, which looks at the live objects"),
    ),
    Rule(
        "unresolved-import",
        "source",
        "An import of the project's own code was not found.",
        "The import is relative, or its package is in the project, and no file answers to it. The module may be "
        "generated, downloaded later, or on a search path that is computed. What it sends to workers is not checked. "
        "An extension module, and an import in a `try`, are not reported.",
        "from .generated import make_loader",
        Help("add the module, or put its folder on `sys.path` by a literal path or by one from `__file__`"),
    ),
    Rule(
        "fails-on-load",
        "load",
        "An object pickles, but a spawned interpreter cannot rebuild it.",
        "Only `%spawncheck --verify` reports this, by loading the object in a real spawned process. Common causes "
        "are a `__getattr__` that recurses before `__init__` has run, and an exception whose `__init__` takes other "
        "arguments than it passes on.",
        "class QuotaError(Exception):\n    def __init__(self, used, allowed):\n"
        "        super().__init__(f'{used} of {allowed}')\n\nerror = QuotaError(12, 10)",
        Help("give the class a `__reduce__` or a `__setstate__`"),
        ("RecursionError: maximum recursion depth exceeded",),
    ),
    Rule(
        "misspelt-ignore",
        "source",
        "An ignore comment names no rule.",
        "It silences nothing, so the finding that it was meant for is still reported.",
        "total = 1  # spawnsafe: ignore[unpickleable-lambda]",
        Help("correct the rule's name"),
    ),
)

RULES = {rule.name: rule for rule in _ALL}


class UnknownRuleError(Exception):
    """A name means no rule. The message is one line."""


def rules_named(names: Iterable[str]) -> frozenset[str]:
    """The rules meant by names, by first words such as `unpicklable`, by patterns, or by `all`."""
    rules: set[str] = set()
    for name in names:
        pattern = "*" if name.lower() == "all" else name.rstrip("-")
        meant = [rule for rule in RULES if fnmatch(rule, pattern) or rule.startswith(f"{pattern}-")]
        if not meant:
            raise UnknownRuleError(unknown("rule", name, RULES))
        rules.update(meant)
    return frozenset(rules)
