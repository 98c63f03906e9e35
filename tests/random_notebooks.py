"""Random small notebooks that work under fork and print the same on every run.

They are made of what fork gets right without trying: globals that alias each other, closures that share variables,
classes with state, redefinitions, and changes in the parent between and during the lives of workers.
"""

import random

_OPENING = """\
import dataclasses
import enum
import functools
import multiprocessing as mp
import string
from concurrent.futures import ProcessPoolExecutor

def deliver(out, function, *args):
    out.put(function(*args))"""


def notebook(seed: int) -> list[str]:
    """The code cells of the notebook with this seed."""
    return _Author(seed).write()


class _Author:
    """Keeps track of what has been defined, so that every cell runs.

    A list holds numbers. A function takes a number and returns one; it calls only functions that were first
    defined before it, so nothing recurses.
    """

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.count = 0
        self.numbers: list[str] = []  # Names.
        self.lists: list[str] = []  # Expressions.
        self.functions: list[str] = []  # Expressions.
        self.tasks: list[str] = []  # Names of the functions that stock pickle can send to a forked pool.
        self.classes: list[str] = []
        self.makers: list[str] = []  # A function and the class of what it returns, with a space between.
        self.pools: dict[str, list[str]] = {}  # Those that are open, with the tasks that they know.
        makers = [
            self.number,
            self.new_list,
            self.alias,
            self.container,
            self.function,
            self.function,
            self.redefinition,
        ]
        makers += [self.closures, self.lambda_, self.decorated, self.cls, self.record, self.patch, self.library_flag]
        makers += [self.mutation, self.mutation, self.call_in_parent]
        self.makers_of_steps = self.random.sample(makers, self.random.randint(4, len(makers)))

    def write(self) -> list[str]:
        cells = [_OPENING, f"{self.number()}\n{self.new_list()}\n\n{self.function()}"]
        launches = [self.pool, self.pool, self.process, self.process, self.executor, self.long_lived_pool]
        for _ in range(self.random.randint(2, 3)):
            for _ in range(self.random.randint(1, 3)):
                steps = [self.pick(self.makers_of_steps)() for _ in range(self.random.randint(1, 4))]
                cells.append("\n\n".join(steps))
            cells.append(self.pick(launches)())
        for pool, tasks in self.pools.items():
            cells.append(f"{self.use(pool, tasks)}\n{pool}.close()\n{pool}.join()")
        return [*cells, f"print({', '.join(self.numbers + self.lists)})"]

    def pick(self, options):
        return self.random.choice(options)

    def name(self, stem: str) -> str:
        self.count += 1
        return f"{stem}{self.count}"

    def digit(self) -> int:
        return self.random.randint(1, 9)

    def expression(self, argument: str = "x", functions: list[str] | None = None) -> str:
        functions = self.functions if functions is None else functions
        terms = [argument, self.pick(self.numbers), f"sum({self.pick(self.lists)})", f"len({self.pick(self.lists)})"]
        terms.append(f"({self.pick(self.lists)} is {self.pick(self.lists)})")
        chosen = self.random.sample(terms, 3)
        if functions and self.random.random() < 0.7:
            chosen.append(f"{self.pick(functions)}({argument})")
        return f"({chosen[0]} * {self.digit()} + {' + '.join(chosen[1:])}) % 997"

    def body(self, indent: str, functions: list[str] | None = None) -> str:
        lines = []
        if self.random.random() < 0.3:
            name = self.pick(self.numbers)
            lines += [f"global {name}", f"{name} += x"]
        if self.random.random() < 0.5:
            lines.append(f"{self.pick(self.lists)}.append(x)")
        lines.append(f"return {self.expression(functions=functions)}")
        return "\n".join(indent + line for line in lines)

    def number(self) -> str:
        value = self.pick([str(self.digit()), f"sum(range({self.digit()}))"])
        self.numbers.append(self.name("n"))
        return f"{self.numbers[-1]} = {value}"

    def new_list(self) -> str:
        value = self.pick(["[]", f"[{self.digit()}]", f"list(range({self.digit()}))"])
        self.lists.append(self.name("items"))
        return f"{self.lists[-1]} = {value}"

    def alias(self) -> str:
        original = self.pick(self.lists)
        self.lists.append(self.name("alias"))
        return f"{self.lists[-1]} = {original}"

    def container(self) -> str:
        name, first, second = self.name("table"), self.pick(self.lists), self.pick(self.lists)
        self.lists += [f"{name}['a']", f"{name}['b'][1]"]
        return f"{name} = {{'a': {first}, 'b': (0, {second})}}"

    def function(self) -> str:
        name = self.name("task")
        if self.random.random() < 0.3:
            default = self.pick([*self.lists, "[]"])
            text = f"def {name}(x, kept={default}):\n    kept.append(x)\n    return len(kept) + {self.expression()}"
        else:
            text = f"def {name}(x):\n{self.body('    ')}"
        self.functions.append(name)
        self.tasks.append(name)
        return text

    def redefinition(self) -> str:
        name = self.pick(self.tasks)
        text = f"def {name}(x):\n{self.body('    ', self.functions[: self.functions.index(name)])}"
        if self.random.random() < 0.5:
            self.functions.append(self.name("earlier"))
            return f"{self.functions[-1]} = {name}\n\n{text}"
        return text

    def closures(self) -> str:
        factory, bump, peek = self.name("make"), self.name("bump"), self.name("peek")
        text = (
            f"def {factory}(total, box):\n"
            f"    def bump(x):\n        nonlocal total\n        total += x\n"
            f"        box.append(x)\n        return total\n"
            f"    def peek(x):\n        return total + len(box) + {self.expression()}\n"
            f"    return bump, peek\n\n"
            f"{bump}, {peek} = {factory}({self.pick(self.numbers)}, {self.pick(self.lists)})"
        )
        self.functions += [bump, peek]
        return text

    def lambda_(self) -> str:
        name = self.name("short")
        text, function = self.pick(
            [
                (f"lambda x: {self.expression()}", name),
                (f"lambda x, k={self.pick(self.numbers)}: k + {self.expression()}", name),
                (f"[lambda x: i + {self.expression()} for i in range(3)]", f"{name}[0]"),
                (f"functools.partial(lambda box, x: len(box) + {self.expression()}, {self.pick(self.lists)})", name),
            ]
        )
        self.functions.append(function)
        return f"{name} = {text}"

    def decorated(self) -> str:
        name, decorator = self.name("task"), self.name("logged")
        definition = f"def {name}(x):\n{self.body('    ')}"
        kind = self.pick(["cached", "wraps", "bare"])
        self.functions.append(name)
        if kind != "bare":
            self.tasks.append(name)
        if kind == "cached":
            return f"@functools.lru_cache(maxsize={self.pick([None, 2])})\n{definition}"
        wraps = "    @functools.wraps(function)\n" if kind == "wraps" else ""
        return (
            f"def {decorator}(function):\n    calls = []\n{wraps}"
            f"    def wrapper(x):\n        calls.append(x)\n        return len(calls) + function(x)\n"
            f"    return wrapper\n\n@{decorator}\n{definition}"
        )

    def cls(self) -> str:
        name, instance = self.name("Shape"), self.name("shape")
        if self.classes and self.random.random() < 0.5:
            text = f"class {name}({self.pick(self.classes)}):\n    def run(self, x):\n"
            text += f"        return super().run(x) + {self.expression()}"
        else:
            text = (
                f"class {name}:\n    shared = {self.pick([*self.lists, '[]'])}\n    bonus = 0\n\n"
                f"    def __init__(self, own):\n        self.own = own\n\n"
                f"    def run(self, x):\n        self.own.append(x)\n"
                f"        return self.bonus + len(self.shared) + {self.expression()}"
            )
        text += f"\n\n{instance} = {name}({self.pick(self.lists)})"
        self.classes.append(name)
        self.lists += [f"{instance}.own", f"{name}.shared"]
        self.functions.append(f"{instance}.run")
        return text

    def record(self) -> str:
        name, maker = self.name("Record"), self.name("record")
        definition, value = self.pick(
            [
                (f"@dataclasses.dataclass\nclass {name}:\n    value: int", "{}({})"),
                (f"class {name}(enum.Enum):\n    EVEN = 0\n    ODD = 1", "{}({} % 2)"),
                (f"class {name}(Exception):\n    pass", "{}({})"),
            ]
        )
        self.makers.append(f"{maker} {name}")
        return f"{definition}\n\ndef {maker}(x):\n    return {value.format(name, self.expression())}"

    def patch(self) -> str:
        return f"{self.pick(self.classes)}.bonus = {self.digit()}" if self.classes else self.cls()

    def library_flag(self) -> str:
        name = self.name("flag")
        self.functions.append(name)
        self.tasks.append(name)
        return f"string.{name} = {self.digit()}\n\ndef {name}(x):\n    return x + string.{name}"

    def mutation(self) -> str:
        rebindable = [name for name in self.lists if name.isidentifier()]
        return self.pick(
            [
                f"{self.pick(self.numbers)} += {self.digit()}",
                f"{self.pick(self.lists)}.append({self.digit()})",
                f"{self.pick(rebindable)} = [{self.digit()}]",
            ]
        )

    def call_in_parent(self) -> str:
        return f"print({self.pick(self.functions)}({self.digit()}))"

    def entry(self) -> str:
        """A task that calls several of the functions, since most cannot be tasks themselves."""
        calls = " + ".join(f"{self.pick(self.functions[-6:])}(x)" for _ in range(3))
        name = self.name("task")
        self.tasks.append(name)
        self.functions.append(name)
        return f"def {name}(x):\n    return ({calls}) % 997\n\n"

    def use(self, pool: str, tasks: list[str], indent: str = "") -> str:
        chosen = [tasks[-1], *(self.pick(tasks) for _ in range(self.random.randint(1, 2)))]
        return "\n".join(f"{indent}print(list({pool}.map({task}, [1, {self.digit()}])))" for task in chosen)

    def pool(self) -> str:
        text, options = self.entry(), ""
        if self.random.random() < 0.4:
            start, number = self.name("start"), self.pick(self.numbers)
            text += f"def {start}(box):\n    global {number}\n    {number} = len(box)\n    box.append(1)\n\n"
            options = f", {start}, ({self.pick(self.lists)},)"
        text += f"with mp.Pool(1{options}) as pool:\n{self.use('pool', self.tasks, '    ')}"
        if self.makers:
            maker, cls = self.pick(self.makers).split()
            text += f"\n    result = pool.apply({maker}, (3,))\nprint(repr(result), isinstance(result, {cls}))"
        return text

    def executor(self) -> str:
        return f"{self.entry()}with ProcessPoolExecutor(1) as executor:\n{self.use('executor', self.tasks, '    ')}"

    def long_lived_pool(self) -> str:
        text, name = self.entry(), self.name("pool")
        self.pools[name] = list(self.tasks)
        return f"{text}{name} = mp.Pool(1)\n{self.use(name, self.tasks)}"

    def process(self) -> str:
        name, function, box = self.name("probe"), self.pick(self.functions), self.pick(self.lists)
        return (
            f"def {name}(function, box):\n    box.append(5)\n"
            f"    return function(2), box, box is {self.pick(self.lists)}, {self.expression('4')}\n\n"
            f"out = mp.Queue()\n"
            f"worker = mp.Process(target=deliver, args=(out, {name}, {function}, {box}))\n"
            f"worker.start()\nprint(out.get(timeout=120))\nworker.join()"
        )
