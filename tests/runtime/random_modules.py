"""Moves a part of a random notebook into modules: the user's own, whose import has effects, and an installed one."""

import random

from tests.random_notebooks import _OPENING, _Author

_PACKAGE = """\
_scale = 1
_hooks = []
class Options:
    offset = 0
    def __init__(self): self.table = {"kept": [1]}
options = Options()
def set_scale(value):
    global _scale
    _scale = value
def register(hook): _hooks.append(hook)
def configure(key, value): options.table.setdefault(key, []).append(value)
def shift(value): Options.offset += value
def apply(x):
    return x * _scale + options.offset + sum(hook(x) for hook in _hooks) + sum(map(sum, options.table.values()))
"""
_EFFECTS = [
    "open('log', 'w').close()",
    "os.environ['MODE'] = '1'",
    "print('imported')",
    "os.mkdir(__name__ + '.once')",
    "stateful.shift(1)",
    "stateful.register(lambda x: x % 3)",
]


def notebook(seed: int) -> list[str]:
    """The code cells of the notebook with this seed. The first writes the modules."""
    return _AuthorWithModules(seed).write()


class _AuthorWithModules(_Author):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.files = {"site-packages/stateful.py": _PACKAGE}
        self.makers_of_steps += [self.helper, self.helper, self.package_call, self.package_call]

    def write(self) -> list[str]:
        cells = super().write()
        setup = (
            "import os, pathlib, sys\nos.mkdir('site-packages')\nsys.path.append(os.path.abspath('site-packages'))\n"
            f"for name, text in {self.files!r}.items():\n    pathlib.Path(name).write_text(text)\n"
            "import stateful\nos.environ['MODE'] = '2'\n"
            "def outside(x):\n    return stateful.apply(x) + int(os.environ['MODE'])\n"
            "log = open('log', 'a', buffering=1)"
        )
        return [setup, *cells, "print(os.path.getsize('log'))"]

    def entry(self) -> str:
        self.functions.append("outside")
        return "log.write('started\\n')\nos.environ['MODE'] = '3'\n" + super().entry()

    def helper(self) -> str:
        """A module with the steps of another author, whose lists and functions the notebook then uses."""
        name = self.name("helper")
        other = _Author(self.random.randrange(10**6))
        steps = [other.number(), other.new_list(), other.function()]
        steps += [other.pick(other.makers_of_steps)() for _ in range(self.random.randint(2, 6))]
        effects = random.Random(other.count).sample(_EFFECTS, 3)
        self.files[f"{name}.py"] = "\n\n".join([_OPENING, "import os, stateful", *effects, *steps]) + "\n"
        self.lists += [f"{name}.{each}" for each in other.lists]
        self.functions += [f"{name}.{each}" for each in other.functions]
        self.classes += [f"{name}.{each}" for each in other.classes]
        edit = self.pick(["", f"pathlib.Path('{name}.py').write_text('half edited (')", f"os.remove('{name}.py')"])
        return f"import {name}\n{name}.{other.numbers[0]} += 1\n{edit}"

    def package_call(self) -> str:
        return self.pick(
            [
                f"stateful.set_scale({self.digit()})",
                f"stateful.register(lambda x: x + {self.pick(self.numbers)})",
                f"stateful.configure({self.pick(['kept', 'new'])!r}, {self.digit()})",
                f"stateful.shift({self.digit()})",
            ]
        )
